steps: 50
chains: 8
select: energy
step_size: 0.4
gradient: natural  # natural, at the beliefs, or plain, at the logits
momentum: 0.8
sharpening: 0.15  # the push towards sure cells
noise: 0.1
noise_scale: 1.0
start_scale: 0.3
guess_scale: 1.0  # the strength of the guess at which it starts
