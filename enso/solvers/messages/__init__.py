"""The general model's search. Only `in_torch` imports torch."""
