# @package _global_
# Names the operation that first gives NaN.
trainer:
  detect_anomaly: true
  compile: false
