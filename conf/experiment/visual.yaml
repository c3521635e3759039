# @package _global_
defaults:
  - override /model: visual_factor
