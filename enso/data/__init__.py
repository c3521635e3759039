"""Puzzle sources, the packed store and the DataModule."""
