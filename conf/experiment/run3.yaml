# @package _global_
defaults: [run4, _self_]

model:
  normalise_latent: false
  latent_noise: 1.0
loss:
  lambda_ic: 0.0
solver:
  steps: 50
  latent_energy: norm
