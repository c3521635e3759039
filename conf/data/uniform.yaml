# For `enso.tune specialist=uniform`.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  sat: {count: 60, task: {name: sat, planted: false}, sizes: [170, 230], densities: [4.26, 4.26]}
  sat5: {count: 30, task: {name: sat, planted: false, width: 5}, sizes: [40, 48], densities: [20.5, 20.5]}
  planted: {count: 100, task: {name: sat}, sizes: [250, 500], densities: [4.2, 4.4]}
  large: {count: 40, task: {name: sat}, sizes: [800, 1600], densities: [4.1, 4.25]}
