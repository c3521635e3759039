defaults: [default, _self_]

max_steps: 96
pull_end: 0.3
misread_rate: 0.015
