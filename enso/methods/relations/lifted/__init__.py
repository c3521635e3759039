"""Lifted rules: each holds at every place of a grid, so a few examples show it, and it applies at any size."""
