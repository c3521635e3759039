# For `enso.tune heat=0.5`: problems that take long spells, beside small ones of `tuning`.
defaults: [tuning, _self_]

mix:
  sat: null  # formulas have their own specialists
  sat5: null
  latin_cnf: null
  killer: {count: 600, densities: [1.0, 1.0]}
  sudoku25: {count: 300, densities: [0.44, 0.5]}
  latin: {count: 300, sizes: [38, 55], densities: [1.65, 1.85]}
  colouring: {count: 150, sizes: [1000, 1800], densities: [0.85, 1.0]}
  dense_colouring: {count: 100, sizes: [1000, 1400], densities: [0.62, 0.72]}
  flat: {count: 300, task: {name: colouring, colours: 3, flat: true}, sizes: [500, 800], densities: [1.03, 1.09]}
  cages_of_five: {count: 600, task: {name: killer}, sizes: [5, 5], densities: [1.0, 1.0]}
  cages_of_six: {count: 600, task: {name: killer}, sizes: [6, 6], densities: [1.0, 1.0]}
