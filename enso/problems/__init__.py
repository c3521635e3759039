"""Candidates and groups: what every family compiles to. Nothing here imports torch."""
