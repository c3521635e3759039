# metrics.csv is written as well.
wandb: true
project: null  # null: WANDB_PROJECT, or enso
entity: null   # null: WANDB_ENTITY
group: null    # a sweep sets it
tags: []
offline: false
timeout: 20
