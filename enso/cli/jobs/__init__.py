"""Hydra's jobs: training, evaluation and tuning, alone or in a sweep."""
