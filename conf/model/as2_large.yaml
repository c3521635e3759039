# @package _global_
# The paper's layer sizes are not known to us. These are ours.
defaults:
  - override /data: visual
  - override /loss: as2
  - override /solver: as2
  - override /optim: adamw

model:
  name: as2
  channels: 64
  width: 256
  layers: 12
  heads: 8
  feed_forward: 1024
  dropout: 0.1
