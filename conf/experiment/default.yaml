# @package _global_
# What `python -m enso.train` runs with no experiment.
defaults:
  - override /data: generated
  - override /model: factor
