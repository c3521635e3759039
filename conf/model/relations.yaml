# @package _global_
defaults:
  - override /loss: relations
  - override /solver: learned
  - override /optim: relations

model:
  name: relations
  width: 32
  heads: 4          # 0 leaves the predictor out
  most_hidden: 0.7  # of a row's known cells, in training
