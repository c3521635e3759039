# @package _global_
defaults: [/experiment/steps6/1_cell_latents, _self_]

model: {sees_own_cell: false}
