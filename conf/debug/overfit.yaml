# @package _global_
# The same batch in every update.
trainer:
  overfit_batches: 1
  max_steps: 200
  val_check_interval: 100
  compile: false
