# For `enso.tune specialist=uniform`. None is planted: tuning learns to exploit those, at the cost of all others.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  sat: {count: 60, task: {name: sat, planted: false}, sizes: [170, 230], densities: [4.26, 4.26]}
  larger_sat: {count: 100, task: {name: sat, planted: false}, sizes: [220, 300], densities: [4.2, 4.26]}
  sat5: {count: 30, task: {name: sat, planted: false, width: 5}, sizes: [40, 48], densities: [20.5, 20.5]}
