# @package _global_
defaults:
  - override /model: as2

optim:
  lr: 3.0e-3
trainer:
  max_epochs: 20
  steps_per_epoch: 250
  val_check_interval: 1000
eval:
  val_puzzles: 256
