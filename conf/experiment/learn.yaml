# @package _global_
# Counting rules, from valid rows. Needs data.path=FILE. `enso learn` is the short way here.
defaults:
  - override /task: examples
  - override /data: file
  - override /model: relations

data:
  batch_size: 64
  val_fraction: 0.02
  test_fraction: 0.08

trainer:
  max_epochs: 4
  steps_per_epoch: 150
  val_check_interval: 600  # each validation reads the rules out, which takes longer than training
  log_every_n_steps: 50
  precision: 32-true
  compile: false

eval:
  val_puzzles: 64
  test_puzzles: 256
