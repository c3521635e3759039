defaults: [default, _self_]

min_steps: 32
max_steps: 96
pull_start: 0.0
pull_end: 0.3
stop_when_right: 0.7
misread_rate: 0.015
