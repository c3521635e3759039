steps: 1024
chains: 1
select: energy
noise_scale: 1.0
feedback_scale: 1.0
hold: 0.3
fatigue: [[80, 0.32], [2400, 0.25]]  # steps remembered, strength
check_every: 4
backend: auto
consistency_weight: 0.0
constraint_weight: 0.0
