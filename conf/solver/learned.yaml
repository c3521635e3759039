steps: 4096
chains: 16
backend: auto
noise_scale: 1.0
feedback_scale: 1.0
variety: 1.0
restart: 256
loose_share: 0.25
