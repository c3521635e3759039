# @package _global_
# Maze-Hard (Wang et al. 2025) in HRM's layout, for a GPU. This recipe has NOT BEEN RUN beyond a few updates.
# Needs data.path=FOLDER.
defaults:
  - override /task: table
  - override /data: file
  - override /model: recursive
  - override /optim: adamw

task:
  columns: 30
model:
  width: 512
  layers: 2
  thoughts: 4
  cycles: 3
  attention_heads: 8  # TRM's MLP variant scores 0% here
  expansion: 4
  stablemax: true
  episode: 16
solver:
  steps: 16
data:
  batch_size: 768
  micro_batch_size: auto
optim:
  lr: 1.0e-4
  reference_batch_size: 768
  betas: [0.9, 0.95]
  weight_decay: 1.0
  schedule: constant
  ema_start: 0.999
  ema_end: 0.999
trainer:
  max_epochs: 130
  steps_per_epoch: 500
  val_check_interval: 5000
eval:
  batch_size: 32
  test_puzzles: null
