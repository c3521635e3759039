# @package _global_
defaults:
  - override /data: kaggle
  - override /model: jepa

data:
  batch_size: 2048
  augment: false  # as the original. Turn it on for fewer rows than Kaggle's
loss:
  terms:
    vicreg: {file: vicreg_without_epsilon}
solver:
  steps: 100
trainer:
  max_epochs: 20
  steps_per_epoch: null
  num_sanity_val_steps: 1
eval:
  val_puzzles: 256  # with no controls, that keeps validation under a tenth of the run
  oracle_puzzles: 2000
  controls: test
  test_puzzles: 1000
  batch_size: 32
