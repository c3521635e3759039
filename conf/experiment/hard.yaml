# @package _global_
# The shipped model.
defaults:
  - override /data: mined

model:  # narrow: on hard puzzles the model is searching, so steps per second count
  width: 16
  factor_width: 32
loss:
  lambda_energy: 1.0
  lambda_ic: 0.3
  lambda_uniq: 0.1
episode:
  min_steps: 256
  max_steps: 512
  stop_when_right: 1.0
  pull_start: 0.1
  pull_end: 0.18
solver:
  steps: 262144
  chains: 1
  hold: 0.25
  fatigue: [[30, 0.35], [2400, 0.25]]
eval:
  val_puzzles: 256
trainer:
  steps_per_epoch: 1500
  val_check_interval: 3000
