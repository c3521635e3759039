# @package _global_
defaults:
  - override /data: problems
  - override /loss: general
  - override /solver: general
  - override /episode: general

model:
  name: general
  latent: 16
  width: 32
  factor_width: 32
  noise: 0.05
  kick: 0.2
