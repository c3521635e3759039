# @package _global_
defaults: [/experiment/steps6/3_contrastive_loss, _self_]

model: {most_hidden: 0.7}
