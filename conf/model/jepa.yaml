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
  # As the original. Without the first two, the latent carries the solution, and the search falls as training goes on.
  target_dropout: true
  fixed_target_inputs: true
  copy_layers: true
  oracle_noise: true

data:
  batch_size: auto
