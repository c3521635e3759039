steps: 1024
chains: 2
select: vote  # energy, vote or learned
noise_scale: 0.6
feedback_scale: 1.0  # of hold and fatigue; 0 gives plain Langevin dynamics
hold: 0.2
fatigue: [[20, 0.35], [2400, 0.2]]  # steps remembered, strength
check_every: 4  # steps between readings of the grid
backend: auto  # fused, torch, or auto: fused, except on a GPU
consistency_weight: 0.0  # the reference's two energies, with which it runs in torch
constraint_weight: 0.0
