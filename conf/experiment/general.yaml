# @package _global_
# The shipped general model.
defaults:
  - override /model: general
  - override /data: general
  - _self_

data:
  batch_size: 12
optim:
  reference_batch_size: 12
trainer:
  max_epochs: 8
  steps_per_epoch: 1000
  val_check_interval: 2000
eval:
  val_puzzles: null
  test_puzzles: null
