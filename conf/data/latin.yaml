# For `enso.tune specialist=latin`. Half of each family have as many holes in every row and column, which is harder.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  smaller: {count: 400, task: {name: latin}, sizes: [30, 42], densities: [1.65, 1.9]}
  larger: {count: 400, task: {name: latin}, sizes: [42, 56], densities: [1.65, 1.95]}
