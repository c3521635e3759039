# @package _global_
defaults:
  - override /model: visual_factor

trainer:
  max_epochs: 6
  steps_per_epoch: 500
