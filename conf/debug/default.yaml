# @package _global_
# One update, validation and test, with nothing kept.
trainer:
  fast_dev_run: true
