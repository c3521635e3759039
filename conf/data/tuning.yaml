# For `enso.tune`: larger and harder than the training problems. Exact cover is left out.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  sudoku9: {count: 30, task: {name: sudoku, box_height: 3, box_width: 3}, sizes: [60, 60]}
  sudoku16: {count: 60, task: {name: sudoku, box_height: 4, box_width: 4}}
  sudoku25: {count: 60, task: {name: sudoku, box_height: 5, box_width: 5}, densities: [0.42, 0.48]}
  latin: {count: 60, task: {name: latin}, sizes: [26, 32], densities: [1.7, 2.0]}
  sat: {count: 60, task: {name: sat}, sizes: [200, 300], densities: [4.2, 4.4]}
  colouring: {count: 60, task: {name: colouring}, sizes: [400, 800], densities: [0.75, 0.95]}
  queens: {count: 30, task: {name: queens}, sizes: [20, 50], densities: [0.0, 0.2]}
  killer: {count: 60, task: {name: killer}, sizes: [5, 7], densities: [0.9, 1.0]}
