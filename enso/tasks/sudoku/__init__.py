"""Rules, file formats, the exact solver and the generator. Nothing here imports torch."""
