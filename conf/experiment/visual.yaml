# @package _global_
defaults:
  - override /model: visual_factor

trainer:
  max_epochs: 6
eval:
  val_puzzles: 256
