"""The factor model's Langevin chain as one CPU kernel. Nothing here imports torch."""
