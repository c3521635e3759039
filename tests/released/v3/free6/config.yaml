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
  name: sudoku
  box_height: 2
  box_width: 3
data:
  limit: 60
  batch_size: 4
  micro_batch_size: auto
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
      count: 100000
      min_clues: 41
      max_clues: 41
loss:
  lambda_energy: 1.0
  lambda_vicreg: 0.0
  lambda_blank: 0.0
  lambda_ic: 0.0
  lambda_uniq: 0.0
  lambda_perception: 0.0
  lambda_clue: 0.0
  constraint: tp
  blank_decay_epochs: 0
  ic_warmup_epochs: 0
  terms:
    energy:
      weight: 1.0
      reduction: sum
    vicreg:
      weight: 0.0
      reduction: mean
    blank:
      weight: 0.0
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
    guess:
      weight: 1.0
      reduction: mean
    wrong_grids:
      weight: 0.0
      reduction: mean
solver:
  steps: 4
  chains: 2
  select: energy
  step_size: 0.4
  gradient: natural
  momentum: 0.8
  sharpening: 0.15
  noise: 0.1
  noise_scale: 1.0
  start_scale: 0.3
  guess_scale: 1.0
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
  reference_batch_size: 16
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
  max_epochs: 4
  steps_per_epoch: 150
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
  name: cell_jepa
  width: 8
  layers: 1
  heads: 2
  feed_forward: 8
  predictor_heads: 1
  sees_own_cell: false
  most_hidden: 0.0
  own_chain_steps: 0
