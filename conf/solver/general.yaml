steps: 2048
chains: 1
check_every: 4
noise_scale: 1.0
spell: 2048
# Where `python -m enso.tune` starts. The shipped weights hold what it ended with.
regimes:
  - {noise: 0.3, changes: 1.2, growth: 0.35, swing: 6, period: 900, gain: 0.03, fatigue: 0.08, fatigue_time: 11,
     slow_fatigue: 0.08, slow_fatigue_time: 1250, crowded: 0.05, short: 0.008, unmet: 0.03, strain_time: 125}
  - {noise: 0.4, changes: 2.0, growth: 0.35, swing: 4, period: 800, gain: 0.01, fatigue: 0.1, fatigue_time: 20,
     slow_fatigue: 0.1, slow_fatigue_time: 1250, crowded: 0.025, short: 0.01, unmet: 0.05, strain_time: 80}
  - {noise: 0.6, changes: 0.8, growth: 0.2, swing: 3, period: 800, gain: 0.005, fatigue: 0.1, fatigue_time: 20,
     slow_fatigue: 0.1, slow_fatigue_time: 2000, crowded: 0.02, short: 0.008, unmet: 0.03, strain_time: 90}
