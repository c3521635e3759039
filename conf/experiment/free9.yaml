# @package _global_
# run4's data, solved with no written-in energy.
defaults:
  - override /data: kaggle
  - override /model: cell_jepa

model:
  width: 64
  layers: 2
  feed_forward: 128
data:
  batch_size: 32
optim:
  reference_batch_size: 32
trainer:
  max_epochs: 4
  steps_per_epoch: 500
  compile: false
eval:
  val_puzzles: 500
  test_puzzles: 1000
  batch_size: 64
