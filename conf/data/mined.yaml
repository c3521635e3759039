defaults: [_common, _self_]

name: generated
seed: 0
mix:
  minimal: {count: 500}
  hard: {count: 3000, min_nodes: 20}
  harder: {count: 1000, min_nodes: 60}
  extreme: {count: 100, min_nodes: 150}
