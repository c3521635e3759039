name: factor
latent: 16  # the widths of z, h and a constraint's hidden layer. Multiples of 16 suit the kernel
width: 32
factor_width: 64
noise: 0.05  # in all directions
kick: 0.2  # noise along u
prune: true  # drop the candidates that clues rule out. The fused solver needs it
