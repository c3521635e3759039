# @package _global_
# Needs checkpoint=PATH. If that model reads images, add data=visual solver=visual solver.select=learned.
defaults:
  - override /data: mined
  - override /model: selector

episode:
  misread_rate: 0.02
optim:
  lr: 2.0e-3
  reference_batch_size: 16
  warmup_steps: 50
trainer:
  max_epochs: 4
  steps_per_epoch: 250
  compile: false
eval:
  val_puzzles: 256
