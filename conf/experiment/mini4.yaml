# @package _global_
# Run 4, scaled down to 4 x 4.
defaults:
  - mini6
  - override /task: sudoku4
  - _self_

model:
  width: 64
  feed_forward: 128
  latent: 64
  predictor_width: 128
  latent_noise: 0.1
data:
  mix:
    half: {count: 50000}
trainer:
  max_epochs: 4
