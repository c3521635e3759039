# @package _global_
defaults:
  - override /loss: supervised
  - override /solver: recursion

model:
  name: recursive
  width: 32
  layers: 1
  thoughts: 2
  episode: 8  # updates that a puzzle is carried for. With ends_when_right, it ends once the answer is right
  attention_heads: 0  # 0 mixes the cells by an MLP
  expansion: 2
  cycles: 1  # of thoughts and an answer, in each step. Only the last has gradients
  halts: false
  stablemax: false
  averages_weights: false  # solve with their EMA, at optim.ema_start to ema_end
