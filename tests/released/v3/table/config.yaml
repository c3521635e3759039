seed: 0
checkpoint: null
plugins: []
logger:
  wandb: false
eval:
  val_puzzles: 4
  test_puzzles: 4
  batch_size: 128
  oracle_puzzles: null
  write_answers: false
  controls: true
task:
  name: table
  symbols:
  - a
  - b
  - c
  question_cells: 5
  answer_cells: 5
  blank: null
  separator: null
  columns: 0
  names: []
data:
  limit: null
  batch_size: 4
  micro_batch_size: 256
  val_fraction: 0.05555555555555555
  test_fraction: 0.05555555555555555
  split_seed: 0
  group_repeats: true
  augment: true
  num_workers: 0
  cache_dir: null
  name: file
  path: pairs.csv
  offset: 0
  skip_bad_rows: false
  val_path: null
  test_path: null
  blank: null
loss:
  lambda_energy: 0.0
  lambda_vicreg: 0.0
  lambda_blank: 1.0
  lambda_ic: 0.0
  lambda_uniq: 0.0
  lambda_perception: 0.0
  lambda_clue: 0.0
  constraint: tp
  blank_decay_epochs: 0
  ic_warmup_epochs: 0
  terms:
    energy:
      weight: 0.0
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
  steps: 4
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
  lr: 0.008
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
  steps_per_epoch: 500
  max_steps: 6
  val_check_interval: 3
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
  num_sanity_val_steps: 0
callbacks: {}
model:
  name: recursive
  width: 8
  layers: 1
  thoughts: 2
  episode: 4
  ends_when_right: false
