"""What the methods' searches share. None is given a solution."""
