"""Trained models: opening them, running them, and measuring them."""
