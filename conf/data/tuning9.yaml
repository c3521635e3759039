# For `enso.tune`: only the 9 x 9 Sudokus of `tuning`.
defaults: [_common, _self_]

name: mixture
seed: 1
mix:
  sudoku9: {count: 50, task: {name: sudoku, box_height: 3, box_width: 3}, sizes: [100, 160]}
