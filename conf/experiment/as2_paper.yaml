# @package _global_
# For a GPU: 9,000 training boards, as in the paper. The other values are ours.
defaults:
  - override /model: as2_large

data:
  batch_size: 128
  limit: 11000
  val_fraction: 0.0909090909
  test_fraction: 0.0909090909
  num_workers: 4
optim:
  lr: 1.0e-3
loss:
  blank_decay_epochs: 1000
  ic_warmup_epochs: 200
trainer:
  max_epochs: 1000
  steps_per_epoch: null
  val_check_interval: 2000
