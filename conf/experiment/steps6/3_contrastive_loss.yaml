# @package _global_
defaults: [/experiment/steps6/2_blind_predictor, _self_]

loss: {lambda_blank: 1.0}
