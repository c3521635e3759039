# Exact cover is left out, so that it measures transfer.
defaults: [_common, _self_]

name: mixture
seed: 0
val_fraction: 0.06
test_fraction: 0.06
mix:
  sudoku9: {count: 100, weight: 1, task: {name: sudoku, box_height: 3, box_width: 3}, sizes: [10, 20]}
  sudoku16: {count: 200, weight: 2, task: {name: sudoku, box_height: 4, box_width: 4}}
  sudoku20: {count: 200, weight: 1, task: {name: sudoku, box_height: 4, box_width: 5}, densities: [0.38, 0.5]}
  latin: {count: 300, weight: 1.5, task: {name: latin}, sizes: [14, 26], densities: [1.6, 2.1]}
  sat: {count: 400, weight: 2, task: {name: sat}, sizes: [60, 200], densities: [4.1, 4.5]}
  sat5: {count: 200, weight: 1.5, task: {name: sat, width: 5}, sizes: [25, 45], densities: [15, 21]}
  colouring: {count: 300, weight: 2, task: {name: colouring}, sizes: [150, 500], densities: [0.75, 1.05]}
  queens: {count: 100, weight: 0.7, task: {name: queens}, sizes: [8, 30], densities: [0.0, 0.3]}
  killer: {count: 300, weight: 2, task: {name: killer}, sizes: [4, 7], densities: [0.85, 1.0]}
  colouring_cnf: {count: 100, task: {name: colouring, colours: 3}, sizes: [150, 400], densities: [0.9, 1.1], as_clauses: true}
  latin_cnf: {count: 100, task: {name: latin}, sizes: [10, 15], densities: [1.6, 2.0], as_clauses: true}
