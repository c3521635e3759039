"""The base classes of all models, and the layers that several methods share."""
