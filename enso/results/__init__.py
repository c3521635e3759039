"""Run folders, sweeps and their figures. Nothing here imports torch."""
