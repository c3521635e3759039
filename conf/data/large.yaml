# For `enso.tune specialist=large`. None is planted, as in `uniform`.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  smaller: {count: 80, task: {name: sat, planted: false}, sizes: [520, 1200], densities: [4.2, 4.26]}
  larger: {count: 80, task: {name: sat, planted: false}, sizes: [1200, 2600], densities: [4.19, 4.25]}
