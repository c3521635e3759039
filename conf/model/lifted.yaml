# @package _global_
# Rules that hold at any size, for `task=records data=file`. `enso learn` is the short way here.
defaults:
  - override /loss: lifted
  - override /solver: records
  - override /optim: adamw

model:
  name: lifted
  unique: false  # true: each question has one answer, so any other that fits shows a missing rule
data:
  batch_size: 4
  augment: false
  val_fraction: 0.02
  test_fraction: 0.04
trainer:
  max_epochs: 1
  steps_per_epoch: 1  # the rules are found before it
  precision: 32-true
  compile: false
eval:
  val_puzzles: 64
  test_puzzles: 256
