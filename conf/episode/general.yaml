defaults: [default, _self_]

min_steps: 64
max_steps: 224
pull_start: 0.12
pull_end: 0.34
stop_when_right: 1.0
