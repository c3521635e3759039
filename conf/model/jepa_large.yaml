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
  target_dropout: false
  copy_layers: false
  oracle_noise: false
  fixed_target_inputs: false

data:
  batch_size: auto
