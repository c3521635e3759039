"""Energy-based reasoning on Sudoku."""
