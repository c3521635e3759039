# @package _global_
defaults:
  - override /loss: supervised
  - override /solver: recursion

model:
  name: recursive
  width: 32
  layers: 1
  thoughts: 2
  episode: 8
