# @package _global_
defaults:
  - override /loss: cell_jepa
  - override /solver: cell_jepa
  - override /optim: muon

model:
  name: cell_jepa
  width: 32
  layers: 1
  heads: 4
  feed_forward: 64
  predictor_heads: 1
  sees_own_cell: false  # this and the next two are for the study in conf/experiment/steps6
  most_hidden: 0.0
  own_chain_steps: 0
