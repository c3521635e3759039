# @package _global_
# From the reference JEPA to one that solves by its learned energy, a change at a time: docs/jepa.md.
defaults: [/experiment/mini6, _self_]
