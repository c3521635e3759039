# @package _global_
# Where the time of 50 updates goes.
trainer:
  profiler: simple
  max_steps: 50
