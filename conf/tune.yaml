defaults:
  - _self_
  - data: tuning
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

search: model        # or control
checkpoint: general  # its regimes are where the model's tuning starts
out: null
plugins: []
seed: 0
generations: 18      # for each regime, of 16 settings on 4 problems
seconds: 0.2         # of one core, for each of those
threads: null
regimes:             # the families of data.mix that each is fitted to
  - [sudoku25, latin, sudoku25, colouring]
  - [sudoku16, sat, sudoku16, killer]
  - [colouring, queens, killer, sudoku9]

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: outputs/tune/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}
