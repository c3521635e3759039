# For `enso.tune specialist=structured`.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  circuit: {count: 20, task: {name: sat, structure: circuit}, sizes: [300, 900], densities: [1.0, 1.0]}
  multiplier: {count: 60, task: {name: sat, structure: multiplier}, sizes: [7, 11], densities: [0.0, 0.1]}
  counter: {count: 40, task: {name: sat, structure: counter}, sizes: [60, 160], densities: [1.0, 2.5]}
  planning: {count: 40, task: {name: sat, structure: planning}, sizes: [8, 13], densities: [0.5, 1.5]}
  delivery: {count: 40, task: {name: sat, structure: delivery}, sizes: [5, 10], densities: [0.9, 1.4]}
  labelling: {count: 40, task: {name: sat, structure: labelling}, sizes: [9, 18]}
  isotopy: {count: 40, task: {name: sat, structure: isotopy}, sizes: [10, 14], densities: [0.4, 0.5]}
