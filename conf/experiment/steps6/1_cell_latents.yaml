# @package _global_
# A latent for each cell, and no written-in energy. The predictor still sees the cell that it predicts.
defaults: [/experiment/free6, _self_]

model: {sees_own_cell: true}
loss: {terms: {guess: {weight: 0.0}}}
solver: {guess_scale: 0.0, gradient: plain, momentum: 0.0, sharpening: 0.0, step_size: 1.0, noise: 0.005}
