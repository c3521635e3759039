# @package _global_
defaults:
  - run4
  - override /model: jepa_large
  - _self_

solver:
  chains: 4
eval:
  test_puzzles: 500
