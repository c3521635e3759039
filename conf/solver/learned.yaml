steps: 4096
chains: 8
patience: 128  # steps with no cheaper answer that end a search, where there are costs
repair: 1  # 0 turns the local search off
fallback: exact  # none turns the exact search off
backend: auto  # torch runs the plain chains alone, on the model's device
noise_scale: 1.0
