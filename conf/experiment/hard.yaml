# @package _global_
defaults:
  - override /data: mined

solver:
  steps: 16384
trainer:
  max_epochs: 20
  steps_per_epoch: 1000
