# @package _global_
defaults:
  - override /data: problems
  - override /loss: general
  - override /solver: general
  - override /episode: general
  - override /optim: general

model:
  name: general
  units: 3  # hidden, for each kind of group
