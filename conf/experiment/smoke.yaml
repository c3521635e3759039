# @package _global_
defaults:
  - override /data: smoke

episode:
  unroll: 4
solver:
  steps: 64
trainer:
  max_epochs: 10
  steps_per_epoch: 10
  val_check_interval: 50
  log_every_n_steps: 10
eval:
  val_puzzles: 32
  test_puzzles: 32
