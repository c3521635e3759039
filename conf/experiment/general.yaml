# @package _global_
# The shipped general model, before `python -m enso.tune`.
defaults:
  - override /model: general
  - override /data: general
  - _self_

data:
  batch_size: 12
trainer:
  max_epochs: 1
  steps_per_epoch: 700
  val_check_interval: 350
  compile: false  # the run is too short to repay it
eval:
  val_puzzles: null
  test_puzzles: null
