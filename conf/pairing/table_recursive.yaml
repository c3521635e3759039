# @package _global_
# What `model=recursive` needs on `task=table`. With no rules to stop by, it learns when to halt.
# `benchmarks/learn_pairs.py tune` chose these for runs of a minute or two.
model:
  width: 32
  episode: 2
  ends_when_right: false
  halts: true
  averages_weights: true
loss:
  terms:
    halting: {weight: 0.1, reduction: mean}
solver:
  steps: 16
data:
  batch_size: 64
  micro_batch_size: 256
optim:
  lr: 0.016
  reference_batch_size: 32
  ema_start: 0.9
  ema_end: 0.99
trainer:
  compile: false  # it has nothing to compile
