# @package _global_
# The factor model, on mini6's puzzles.
defaults:
  - override /task: sudoku6
  - override /data: half_given

loss:
  lambda_energy: 1.0
solver:
  steps: 100
trainer:
  max_epochs: 4
  compile: false
eval:
  val_puzzles: 128
  test_puzzles: 1000
