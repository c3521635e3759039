"""How each kind of model turns a batch into the outputs that the losses score."""
