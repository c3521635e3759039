# @package _global_
defaults:
  - override /loss: jepa
  - override /solver: jepa
  - override /optim: adamw

model:
  name: jepa
  width: 256
  layers: 6
  heads: 8
  feed_forward: 1024
  latent: 128
  predictor_width: 512
  decoder_width: 64
  decoder_layers: 2
  decoder_heads: 4
  dropout: 0.1
  normalise_latent: true
  latent_noise: 0.1
  target_dropout: false
  copy_layers: false
  oracle_noise: false
  fixed_target_inputs: false

data:
  batch_size: auto
