"""Plain `nn.Module`s. Shape letters are listed in `enso.models.base`."""
