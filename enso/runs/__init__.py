"""What runs store: their folders, sweeps, checkpoints and weights."""
