"""The factor model for Sudoku. `weights`, `kernel` and `engine` solve without torch."""
