"""One family of problems a module. Nothing here imports torch."""
