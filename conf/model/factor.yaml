name: factor
latent: 16
width: 16
factor_width: 32
noise: 0.05
kick: 0.2
prune: true
