defaults: [adamw, _self_]

lr: 0.02
reference_batch_size: 64
weight_decay: 0.0
warmup_steps: 20
schedule: trapezoid
ema_start: 0.9
ema_end: 0.9
