"""Langevin dynamics on an energy of learned counts. Only `_in_torch` imports torch."""
