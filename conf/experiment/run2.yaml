# @package _global_
defaults: [run3, _self_]

data:
  batch_size: 512
