"""Models to measure against. They are built in, and use only what `enso.plugins` offers."""
