defaults:
  - _self_
  - data: trained
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null  # a checkpoint, a weights file, a run folder, or `shipped`
plugins: []
seed: 0
split: auto       # all, test or val; auto is all of a file, and the test split of anything else

task:
  name: null  # a plugin's table, whose `check` then judges the answers of a model that was trained without it

eval:
  test_puzzles: null
  batch_size: 128
  write_answers: false
  controls: true  # beside a solver that uses the constraint energy: no model, and the learned energy alone

solver:  # null keeps the checkpoint's own value
  steps: null
  chains: null
  stop: null
  select: null
  noise_scale: null
  feedback_scale: null
  hold: null
  fatigue: null
  check_every: null
  backend: null
  consistency_weight: null
  constraint_weight: null
  step_size: null
  noise: null
  latent_energy: null
  tp_iterations: null
  decode: null
  start_scale: null
  longest_step: null
  gradient: null
  momentum: null
  sharpening: null
  guess_scale: null

trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  threads: auto

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: outputs/eval/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}
  sweep:
    dir: outputs/eval/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}
