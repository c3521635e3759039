early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val/cell_acc  # it moves long before a whole puzzle is right
  mode: max
  patience: 3  # validations
  check_on_train_epoch_end: false
