defaults: [factor, _self_]

steps: 256
chains: 8
noise_scale: 1.0
feedback_scale: 0.0
