steps: 50
chains: 8
select: energy  # energy, vote or learned
step_size: 0.01
noise: 0.005
noise_scale: 1.0
latent_energy: consistency  # or norm, as the first term
consistency_weight: 1.0
constraint_weight: 1.0
start_scale: 1.0  # the deviation of the random start
longest_step: 0.0  # a limit on a step's length, which shrinks as the chain cools; 0 is none
