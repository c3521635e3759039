"""Run reports and trajectory pictures."""
