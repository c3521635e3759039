# For `enso.tune`: larger and harder than the training problems. Exact cover is left out.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  sudoku9: {count: 50, task: {name: sudoku, box_height: 3, box_width: 3}, sizes: [100, 160]}
  sudoku16: {count: 200, task: {name: sudoku, box_height: 4, box_width: 4}}
  sudoku25: {count: 100, task: {name: sudoku, box_height: 5, box_width: 5}, densities: [0.42, 0.49]}
  latin: {count: 200, task: {name: latin}, sizes: [28, 40], densities: [1.7, 1.95]}
  sat: {count: 60, task: {name: sat, planted: false}, sizes: [170, 230], densities: [4.26, 4.26]}
  sat5: {count: 30, task: {name: sat, planted: false, width: 5}, sizes: [40, 48], densities: [20.5, 20.5]}
  colouring: {count: 100, task: {name: colouring}, sizes: [600, 1400], densities: [0.75, 1.0]}
  dense_colouring: {count: 60, task: {name: colouring, colours: 13}, sizes: [900, 1200], densities: [0.6, 0.7]}
  queens: {count: 40, task: {name: queens}, sizes: [30, 60], densities: [0.0, 0.6]}
  killer: {count: 200, task: {name: killer}, sizes: [5, 6], densities: [0.95, 1.0]}
  large_cages: {count: 200, task: {name: killer}, sizes: [6, 7], densities: [1.0, 1.0]}
  colouring_cnf: {count: 60, task: {name: colouring, colours: 3}, sizes: [500, 800], densities: [1.0, 1.1], as_clauses: true}
  latin_cnf: {count: 60, task: {name: latin}, sizes: [18, 24], densities: [1.7, 1.9], as_clauses: true}
