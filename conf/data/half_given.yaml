defaults: [_common, _self_]

name: generated
seed: 0
augment: false  # on a small board, a symmetry could turn a training puzzle into a test one
val_fraction: 0.02
test_fraction: 0.02
mix:
  half: {count: 100000, min_clues: 41, max_clues: 41}  # of 81 cells: 8 of 16, or 18 of 36
