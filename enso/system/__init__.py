"""The machine: files, locks, signals, cores and the terminal."""
