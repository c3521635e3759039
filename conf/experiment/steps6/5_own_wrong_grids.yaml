# @package _global_
defaults: [/experiment/steps6/4_hidden_context, _self_]

model: {own_chain_steps: 8}
loss: {terms: {wrong_grids: {weight: 1.0}}}
