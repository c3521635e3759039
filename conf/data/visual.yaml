defaults: [_common, _self_]

name: visual
mnist_dir: null
path: null  # boards from a file, in place of the generated mix
offset: 0
skip_bad_rows: false
seed: 0
mix:
  boards: {count: 20000, min_clues: 28, max_clues: 42}
