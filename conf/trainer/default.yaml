max_epochs: 8
steps_per_epoch: 500      # null: one pass over the training split
max_steps: null           # replaces max_epochs
val_check_interval: null  # updates, or up to 1.0 a share of an epoch. null: after each epoch
log_every_n_steps: 20
checkpoint_every_n_steps: 200
keep_best: 3  # how many step-N.ckpt files stay
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: auto
compile: auto
threads: auto
num_sanity_val_steps: 0   # batches of a validation before training
