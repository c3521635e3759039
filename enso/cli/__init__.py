"""Entry points: the only code that knows Hydra or parses flags."""
