# @package _global_
# Run 4, scaled down to 6 x 6.
defaults:
  - override /task: sudoku6
  - override /data: half_given
  - override /model: jepa
  - override /optim: muon

model:
  width: 128
  layers: 1
  heads: 4
  feed_forward: 256
  latent: 128
  predictor_width: 256
  decoder_width: 32
  decoder_layers: 1
  decoder_heads: 2
  dropout: 0.0
  latent_noise: 0.05
  target_dropout: false
  fixed_target_inputs: false
  copy_layers: false
  oracle_noise: false
data:
  batch_size: 64
  micro_batch_size: 256
loss:
  lambda_energy: 0.1
optim:
  reference_batch_size: 64
solver:
  steps: 100
  chains: 2
  step_size: 0.1
  start_scale: 0.02  # training puts latents at length 1, and a trained decoder saturates far beyond that
  longest_step: 0.15
  consistency_weight: 0.1
trainer:
  max_epochs: 4
  steps_per_epoch: 150
  val_check_interval: 300
  num_sanity_val_steps: 1
  compile: false
eval:
  val_puzzles: 128
  test_puzzles: 1000
  batch_size: 32
