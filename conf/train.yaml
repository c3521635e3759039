# A model's file chooses the loss, solver and optimiser that suit it, so it comes last.
defaults:
  - _self_
  - data: generated
  - loss: factor
  - solver: factor
  - episode: default
  - optim: muon
  - trainer: default
  - logger: csv
  - model: factor
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
resume: null      # a run folder to continue
checkpoint: null  # weights to start from, or the selector's frozen model

eval:
  val_puzzles: 500
  test_puzzles: 1024
  batch_size: 128

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: ${enso_first:${resume},outputs/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}}
  sweep:
    dir: outputs/sweeps/${oc.env:ENSO_SWEEP_ID}  # from the command, so the same command continues it
    subdir: ${hydra.job.num}
  callbacks:
    sweep:
      _target_: enso.cli.sweep.SweepWatcher
