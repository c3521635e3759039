"""Sudoku's rules, file layouts, exact solver and generator."""
