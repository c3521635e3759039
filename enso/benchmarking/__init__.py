"""Trained models beside their controls and peers."""
