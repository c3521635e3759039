name: adamw
lr: 3.0e-4
reference_batch_size: 512  # the rate is lr * sqrt(batch_size / reference_batch_size)
betas: [0.9, 0.999]
weight_decay: 0.01
clip_norm: 1.0
warmup_steps: 2000  # or a fifth of the run, if that is less
schedule: cosine
ema_start: 0.996
ema_end: 1.0
