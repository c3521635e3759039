defaults: [_common, _self_]

name: generated
seed: 0
val_fraction: 0.125
mix:
  easy: {count: 400, max_nodes: 0, min_clues: 25, max_clues: 65}
  minimal: {count: 2400}
  mined: {count: 1200, min_nodes: 20}
