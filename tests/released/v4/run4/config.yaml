seed: 0
checkpoint: null
plugins: []
logger:
  wandb: false
eval:
  val_puzzles: 2000
  test_puzzles: 1000
  batch_size: 32
  oracle_puzzles: null
  write_answers: false
  controls: true
task:
  name: sudoku
  box_height: 3
  box_width: 3
data:
  limit: null
  batch_size: 4
  micro_batch_size: auto
  val_fraction: 0.05555555555555555
  test_fraction: 0.05555555555555555
  split_seed: 0
  group_repeats: true
  augment: true
  num_workers: 0
  cache_dir: null
  name: file
  path: few.csv
  offset: 0
  skip_bad_rows: false
  val_path: null
  test_path: null
  blank: null
  header: null
  columns: null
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
  steps: 1
  chains: 1
  select: energy
  step_size: 0.01
  noise: 0.005
  noise_scale: 1.0
  latent_energy: consistency
  consistency_weight: 1.0
  constraint_weight: 1.0
  start_scale: 1.0
  longest_step: 0.0
episode:
  unroll: 8
  min_steps: 32
  max_steps: 192
  pull_start: 0.0
  pull_end: 0.6
  stop_when_right: 0.7
  misread_rate: 0.0
optim:
  name: adamw
  lr: 0.0003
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
  max_epochs: 20
  steps_per_epoch: null
  max_steps: 6
  val_check_interval: 6
  log_every_n_steps: 20
  checkpoint_every_n_steps: 200
  keep_best: 1
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
  compile: auto
  threads: auto
  num_sanity_val_steps: 0
callbacks: {}
model:
  name: jepa
  width: 4
  layers: 2
  heads: 1
  feed_forward: 4
  latent: 4
  predictor_width: 4
  decoder_width: 2
  decoder_layers: 1
  decoder_heads: 1
  dropout: 0.1
  normalise_latent: true
  latent_noise: 0.1
  target_dropout: false
  copy_layers: false
  oracle_noise: false
