defaults: [default, _self_]

unroll: 3
min_steps: 3
max_steps: 8
pull_start: 0.3
pull_end: 1.8
