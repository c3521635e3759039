"""One term a file. Each has `compute(outputs, reduction)`, and is found by its file's name.

A term gives None if the model lacks what it needs. `reduction` is "sum" or "mean" over a board's
cells or features. Every term is a mean over the batch.
"""
