# Each update runs min_steps to max_steps fresh steps, from a hint whose strength lies between pull_start and pull_end.
defaults: [default, _self_]

unroll: 3
min_steps: 3
max_steps: 8
pull_start: 0.3
pull_end: 1.8
