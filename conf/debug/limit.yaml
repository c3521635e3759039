# @package _global_
# A few batches of each kind.
trainer:
  limit_train_batches: 5
  limit_val_batches: 1
  limit_test_batches: 1
  compile: false
