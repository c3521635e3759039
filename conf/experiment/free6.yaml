# @package _global_
# mini6's data and budget, solved with no written-in energy.
defaults:
  - override /task: sudoku6
  - override /data: half_given
  - override /model: cell_jepa

solver:
  steps: 100
  chains: 2
trainer:
  max_epochs: 4
  steps_per_epoch: 150
  val_check_interval: 300
  compile: false
eval:
  val_puzzles: 256
  test_puzzles: 1000
