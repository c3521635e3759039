# The factor model's carried chains.
unroll: 8
min_steps: 256
max_steps: 512
pull_start: 0.15
pull_end: 0.25
stop_when_right: 1.0
misread_rate: 0.0
