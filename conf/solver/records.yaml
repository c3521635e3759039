steps: 1048576
seconds: 1.0  # for each question
chains: 8
patience: 128  # steps with no cheaper answer, after which the exact search has a turn
repair: 1  # 0 turns the local search off
fallback: exact  # none turns the exact search off
noise_scale: 1.0
