# @package _global_
# What `model=recursive` needs on `task=table`. With no rules to stop by, it must learn to keep a right answer.
model:
  episode: 4
  ends_when_right: false
solver:
  steps: 4
data:
  batch_size: 64
  micro_batch_size: 256
optim:
  reference_batch_size: 64
trainer:
  compile: false  # it has nothing to compile
