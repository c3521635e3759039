name: factor
latent: 16
width: 32
factor_width: 64
noise: 0.05
kick: 0.2
prune: true
