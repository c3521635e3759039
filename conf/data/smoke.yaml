defaults: [_common, _self_]

name: generated
seed: 0
mix:
  easy: {count: 600, max_nodes: 0, min_clues: 32, max_clues: 45}
