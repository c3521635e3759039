defaults: [default, _self_]

min_steps: 96
max_steps: 320
pull_start: 0.08
pull_end: 0.25
stop_when_right: 1.0
