# @package _global_
defaults:
  - override /loss: jepa
  - override /solver: jepa
  - override /optim: adamw

model:
  name: jepa
  width: 32
  layers: 1
  heads: 2
  feed_forward: 64
  latent: 16
  predictor_width: 32
  decoder_width: 16
  decoder_layers: 1
  decoder_heads: 2
  dropout: 0.0
  normalise_latent: true
  latent_noise: 0.1
  target_dropout: false
  copy_layers: false
  oracle_noise: false
  fixed_target_inputs: false

data:
  batch_size: 16
