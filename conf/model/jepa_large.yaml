# @package _global_
defaults:
  - override /loss: jepa
  - override /solver: jepa
  - override /optim: adamw

model:
  name: jepa
  width: 512
  layers: 8
  heads: 8
  feed_forward: 2048
  latent: 256
  predictor_width: 1024
  decoder_width: 128
  decoder_layers: 4
  decoder_heads: 8
  dropout: 0.1
  normalise_latent: true
  latent_noise: 0.1
  # As the original. Without the first two, the latent carries the solution, and the search falls as training goes on.
  target_dropout: true
  fixed_target_inputs: true
  copy_layers: true
  oracle_noise: true

data:
  batch_size: auto
