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
  name: examples
  symbols:
  - Ann
  - Bo
  - Cy
  - Di
  - Ed
  question_cells: 4
  answer_cells: 4
  blank: null
  separator: null
  columns: 0
  names:
  - Mon
  - Tue
  - Wed
  - Thu
data:
  limit: null
  batch_size: 16
  micro_batch_size: auto
  val_fraction: 0.02
  test_fraction: 0.08
  split_seed: 0
  group_repeats: true
  augment: true
  num_workers: 0
  cache_dir: null
  name: file
  path: rota.csv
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
  ic_warmup_epochs: 1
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
      file: prediction
    constraint:
      weight: 0.0
      reduction: mean
      curriculum: ramp
      file: tp
    uniqueness: null
    perception:
      weight: 0.0
      reduction: mean
    clue:
      weight: 0.0
      reduction: mean
    sparsity:
      weight: 0.002
      reduction: mean
      curriculum: ramp
solver:
  steps: 4096
  chains: 16
  backend: auto
  noise_scale: 1.0
  feedback_scale: 1.0
  variety: 1.0
  restart: 256
  loose_share: 0.25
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
  lr: 0.02
  reference_batch_size: 64
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  clip_norm: 1.0
  warmup_steps: 20
  schedule: trapezoid
  ema_start: 0.9
  ema_end: 0.9
trainer:
  max_epochs: 4
  steps_per_epoch: 150
  max_steps: 60
  val_check_interval: 30
  log_every_n_steps: 50
  checkpoint_every_n_steps: 200
  keep_best: 1
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  compile: false
  threads: auto
  num_sanity_val_steps: 0
callbacks: {}
model:
  name: relations
  width: 8
  heads: 4
  most_hidden: 0.7
