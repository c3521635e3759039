# @package _global_
defaults:
  - override /data: visual
  - override /loss: visual
  - override /solver: visual
  - override /episode: visual

model:
  name: visual_factor
  channels: 24
  latent: 16
  width: 16
  factor_width: 32
  noise: 0.05
  kick: 0.2
