name: muon
lr: 8.0e-3
reference_batch_size: 16  # the rate is lr * sqrt(batch_size / reference_batch_size)
betas: [0.9, 0.95]
weight_decay: 0.01
clip_norm: 1.0
warmup_steps: 50
schedule: trapezoid
ema_start: 0.996
ema_end: 0.996
