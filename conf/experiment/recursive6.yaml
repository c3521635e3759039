# @package _global_
# The recursive baseline, on mini6's puzzles.
defaults:
  - override /task: sudoku6
  - override /data: half_given
  - override /model: recursive

data:
  batch_size: 64
  micro_batch_size: 256
optim:
  reference_batch_size: 64
trainer:
  max_epochs: 4
  compile: false
eval:
  val_puzzles: 128
  test_puzzles: 1000
