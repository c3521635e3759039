steps: 4096
chains: 16
backend: auto  # torch runs the plain version, on the model's device
noise_scale: 1.0
feedback_scale: 1.0
variety: 1.0  # how far the chains' hyperparameters lie apart
restart: 256  # steps of the first run
loose_share: 0.25  # of the chains, whose hyperparameters suit rows with many answers
