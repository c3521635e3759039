"""Langevin solvers, answer selection, decoding and baselines. None is given a solution."""
