# @package _global_
# The paper's layer sizes are not known to us. These are ours.
defaults:
  - override /data: visual
  - override /loss: as2
  - override /solver: as2
  - override /optim: muon

model:
  name: as2
  channels: 16
  width: 64
  layers: 6
  heads: 4
  feed_forward: 128
  dropout: 0.0
