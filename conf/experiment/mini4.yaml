# @package _global_
# Run 4, scaled down to 4 x 4.
defaults:
  - mini6
  - override /task: sudoku4
  - _self_

model:
  width: 48
  layers: 2
  feed_forward: 96
  latent: 32
  predictor_width: 96
  latent_noise: 0.15
data:
  mix:
    half: {count: 50000}
loss:
  lambda_energy: 1.0
optim:
  lr: 4.0e-3
solver:
  consistency_weight: 1.0
  start_scale: 0.3
  longest_step: 0.0
  chains: 4
  steps: 50
trainer:
  val_check_interval: 1000
  max_epochs: 8
  steps_per_epoch: 250
