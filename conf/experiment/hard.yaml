# @package _global_
# The shipped model.
defaults:
  - override /data: mined

episode:
  pull_start: 0.1
  pull_end: 0.18
solver:
  steps: 262144
trainer:
  steps_per_epoch: 1500
  val_check_interval: 3000
