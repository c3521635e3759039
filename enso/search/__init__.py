"""The one search of every `Problem`: a simplifier, Langevin chains, a local search and an exact search."""
