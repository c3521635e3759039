defaults: [muon, _self_]

name: adamw
lr: 0.03
reference_batch_size: 12
weight_decay: 0.0
warmup_steps: 10
