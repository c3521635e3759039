# The factor model's carried chains.
unroll: 8  # steps with gradients in each update
min_steps: 32  # of an episode
max_steps: 192
pull_start: 0.0  # the pull towards the solution, linear over an episode
pull_end: 0.6
stop_when_right: 0.7  # the chance that an episode ends once its grid is right
misread_rate: 0.0  # the share of clue images that are misread on purpose
