# @package _global_
defaults:
  - override /loss: selector
  - override /solver: selector
  - override /optim: adamw

model:
  name: selector
  width: 32
  collapse: phases
  use_question: true
  dropout: 0.1
