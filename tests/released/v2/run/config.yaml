seed: 0
checkpoint: null
plugins: []
logger:
  wandb: false
eval:
  val_puzzles: 2
  test_puzzles: 2
  batch_size: 32
  oracle_puzzles: null
  write_answers: false
task:
  name: sudoku
  box_height: 2
  box_width: 2
data:
  limit: 60
  batch_size: 4
  micro_batch_size: 256
  val_fraction: 0.02
  test_fraction: 0.02
  split_seed: 0
  group_repeats: true
  augment: false
  num_workers: 0
  cache_dir: null
  name: generated
  seed: 0
  mix:
    half:
      count: 50000
      min_clues: 41
      max_clues: 41
loss:
  lambda_energy: 1.0
  lambda_vicreg: 1.0
  lambda_blank: 1.0
  lambda_ic: 0.1
  lambda_uniq: 0.0
  lambda_perception: 0.0
  lambda_clue: 0.0
  constraint: group_sum
  blank_decay_epochs: 0
  ic_warmup_epochs: 0
  terms:
    energy:
      weight: 1.0
      reduction: sum
    vicreg:
      weight: 1.0
      reduction: mean
    blank:
      weight: 1.0
      reduction: mean
      curriculum: decay
    constraint:
      weight: 0.1
      reduction: sum
      curriculum: ramp
      file: group_sum
    uniqueness:
      weight: 0.0
      reduction: mean
      curriculum: ramp
    perception:
      weight: 0.0
      reduction: mean
    clue:
      weight: 0.0
      reduction: mean
solver:
  steps: 2
  chains: 2
  select: energy
  step_size: 0.1
  noise: 0.005
  noise_scale: 1.0
  latent_energy: consistency
  consistency_weight: 1.0
  constraint_weight: 1.0
  start_scale: 0.3
episode:
  unroll: 8
  min_steps: 32
  max_steps: 192
  pull_start: 0.0
  pull_end: 0.6
  stop_when_right: 0.7
  misread_rate: 0.0
optim:
  name: muon
  lr: 0.004
  reference_batch_size: 64
  betas:
  - 0.9
  - 0.95
  weight_decay: 0.01
  clip_norm: 1.0
  warmup_steps: 50
  schedule: trapezoid
  ema_start: 0.996
  ema_end: 0.996
trainer:
  max_epochs: 8
  steps_per_epoch: 3
  max_steps: 4
  val_check_interval: 1000
  log_every_n_steps: 20
  checkpoint_every_n_steps: 200
  keep_best: 1
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
  compile: false
  threads: auto
  num_sanity_val_steps: 1
callbacks: {}
model:
  name: jepa
  width: 8
  layers: 1
  heads: 2
  feed_forward: 8
  latent: 8
  predictor_width: 8
  decoder_width: 4
  decoder_layers: 1
  decoder_heads: 2
  dropout: 0.0
  normalise_latent: true
  latent_noise: 0.15
  target_dropout: false
  copy_layers: false
  oracle_noise: false
