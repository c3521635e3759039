defaults: [_common, _self_]

name: extreme
path: null
offset: 0
skip_bad_rows: false
val_path: null
test_path: null
url: https://huggingface.co/datasets/sapientinc/sudoku-extreme/resolve/main
