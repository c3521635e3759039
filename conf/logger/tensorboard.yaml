tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  name: tensorboard
  version: ""  # one folder, so that a resumed run continues its curves
  default_hp_metric: false
