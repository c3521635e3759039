seed: 0
checkpoint: null
eval:
  val_puzzles: 32
  test_puzzles: 32
  batch_size: 128
data:
  limit: 18
  batch_size: 1
  micro_batch_size: auto
  val_fraction: 0.05555555555555555
  test_fraction: 0.05555555555555555
  split_seed: 0
  augment: true
  num_workers: 0
  cache_dir: null
  name: generated
  seed: 0
  mix:
    easy:
      count: 600
      max_nodes: 0
      min_clues: 32
      max_clues: 45
loss:
  lambda_energy: 1.0
  lambda_vicreg: 0.0
  lambda_blank: 1.0
  lambda_ic: 0.0
  lambda_uniq: 0.1
  lambda_perception: 0.0
  lambda_clue: 0.0
  constraint: tp
  blank_decay_epochs: 0
  ic_warmup_epochs: 4
  terms:
    energy:
      weight: 1.0
      reduction: mean
    vicreg:
      weight: 0.0
      reduction: mean
    blank:
      weight: 1.0
      reduction: mean
      curriculum: decay
    constraint:
      weight: 0.0
      reduction: mean
      curriculum: ramp
      file: tp
    uniqueness:
      weight: 0.1
      reduction: mean
      curriculum: ramp
    perception:
      weight: 0.0
      reduction: mean
    clue:
      weight: 0.0
      reduction: mean
solver:
  steps: 4
  chains: 2
  select: vote
  noise_scale: 0.6
  feedback_scale: 1.0
  hold: 0.2
  fatigue:
  - - 20
    - 0.35
  - - 2400
    - 0.2
  check_every: 4
  backend: auto
  consistency_weight: 0.0
  constraint_weight: 0.0
episode:
  unroll: 4
  min_steps: 32
  max_steps: 192
  pull_start: 0.0
  pull_end: 0.6
  stop_when_right: 0.7
  misread_rate: 0.0
optim:
  name: adamw
  lr: 0.1
  reference_batch_size: 512
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.01
  clip_norm: 1.0
  warmup_steps: 2000
  schedule: cosine
  ema_start: 0.996
  ema_end: 1.0
trainer:
  max_epochs: 10
  steps_per_epoch: 3
  max_steps: 12
  val_check_interval: 5
  log_every_n_steps: 10
  checkpoint_every_n_steps: 200
  keep_best: 1
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
  compile: auto
  threads: auto
logger:
  wandb: false
model:
  name: factor
  latent: 8
  width: 8
  factor_width: 8
  noise: 0.05
  kick: 0.2
  prune: true
