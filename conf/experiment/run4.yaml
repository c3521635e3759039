# @package _global_
defaults:
  - override /data: kaggle
  - override /model: jepa

data:
  batch_size: 2048
solver:
  steps: 100
trainer:
  max_epochs: 20
  steps_per_epoch: null
  num_sanity_val_steps: 1
eval:
  val_puzzles: 2000  # a standard error under one point
  test_puzzles: 1000
  batch_size: 32
