# The factor model's carried chains.
unroll: 8
min_steps: 32
max_steps: 192
pull_start: 0.0
pull_end: 0.6
stop_when_right: 0.7
misread_rate: 0.0
