defaults:
  - _self_
  - data: tuning
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

search: model        # or repair, or a peer: propagation, control (the local search) or gibbs
checkpoint: general  # where the model's tuning starts
out: null
specialist: null     # uniform, large, structured, latin or graph: tune for that form of problem alone, and keep the others
exploration: null    # a specialist's own solver.exploration; null keeps the checkpoint's, or follows the usual one
stretch: null        # a specialist's runs between restarts are so many times as long; null keeps the checkpoint's, or 1
growth: null         # the solver.growth, or the specialist's, to tune with and write; null is as for exploration
repair: null         # where the repair's settings start, such as {jitter: 2.4, credit: 0.3}
lasting: null        # where the lasting weights' three numbers start; at 0 they stay
boost: null          # likewise, for solver.regime.boost
plugins: []
seed: 0
minutes: 20          # of one core, shared among the threads
threads: null
heat: 0.1            # the seconds that one setting may take on one problem
rate: 0.1            # of the first step
traps: 0             # lineages of Sudokus that mislead the checkpoint, mined before tuning
trap_neighbours: 1500
tactics:             # the families of data.mix that each of the control's is fitted to
  - [sudoku25, latin, colouring, dense_colouring]
  - [sudoku16, sat, sat5, colouring_cnf, latin_cnf]
  - [killer, large_cages, queens, sudoku9]

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: outputs/tune/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}
