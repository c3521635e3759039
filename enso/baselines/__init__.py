"""Models to measure against. They are plugins, and use only what `enso.plugins` offers."""
