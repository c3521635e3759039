steps: 2048
chains: 1
check_every: 4
noise_scale: 1.0
spell: 2048
regimes:
  - {noise: 0.3}
