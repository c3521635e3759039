# Generated problems of the run's own task. docs/problems.md says what sizes and densities mean to each.
defaults: [_common, _self_]

name: mixture
seed: 0
mix:
  own: {count: 400, sizes: [0, 0], densities: [0.0, 0.0]}
