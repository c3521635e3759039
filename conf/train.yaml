# A model's file chooses the loss, solver and optimiser that suit it, so it comes last.
defaults:
  - _self_
  - task: sudoku9
  - data: generated
  - loss: factor
  - solver: factor
  - episode: default
  - optim: muon
  - trainer: default
  - logger: csv
  - callbacks: none
  - model: factor
  - optional pairing: ${task}_${model}
  - debug: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
resume: null      # a run folder to continue
checkpoint: null  # weights to start from, or the selector's frozen model
plugins: []       # modules to import, which register parts

logger:
  wandb: false

sweep:
  objective: val/puzzle_acc  # what a job gives an optimising sweeper
  redo: false                # train again the jobs whose config, data or code has changed

eval:
  val_puzzles: 500
  test_puzzles: 1024
  batch_size: 128
  oracle_puzzles: null
  write_answers: false
  controls: true  # beside a solver that uses the constraint energy: no model, and the learned energy alone. Or `test`

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: ${enso_first:${resume},${enso_folder:outputs/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}}}
  sweep:
    dir: outputs/sweeps/${oc.env:ENSO_SWEEP_ID}  # from the command, so the same command continues it
    subdir: ${hydra.job.num}
  callbacks:
    sweep:
      _target_: enso.cli.sweep.SweepWatcher
