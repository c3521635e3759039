steps: 1024
chains: 2
select: vote
noise_scale: 0.6
feedback_scale: 1.0
hold: 0.2
fatigue: [[20, 0.35], [2400, 0.2]]  # steps remembered, strength
check_every: 4
backend: auto
consistency_weight: 0.0
constraint_weight: 0.0
