# For `enso.tune specialist=graph`.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  sparse: {count: 150, task: {name: colouring}, sizes: [600, 1800], densities: [0.75, 1.0]}
  dense: {count: 100, task: {name: colouring, colours: 13}, sizes: [900, 1400], densities: [0.6, 0.72]}
  crowded: {count: 60, task: {name: colouring}, sizes: [1000, 2000], densities: [1.3, 2.0]}
  flat: {count: 150, task: {name: colouring, colours: 3, flat: true}, sizes: [500, 800], densities: [1.03, 1.09]}
