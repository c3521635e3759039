# @package _global_
# What `model=relations` becomes on `task=table`: an energy of questions and answers. `enso learn` is the short way here.
model:
  name: pair_relations
  rounds: 6  # of the question's encoder, in each update
  most_hidden: 1.0
  contrast_rounds: 10  # at most, of learning bounds, nogoods and prices from the search's own answers
  trial_updates: 300  # the network is judged after each so many, if the rules leave it anything. 0: train it to the end
  unique: false  # true: each question has one answer, so any other that fits shows a missing rule
loss:
  terms:
    constraint: null
    clue: null
    sparsity: {weight: 1.0e-3}
optim:
  name: muon
  lr: 5.0e-3
  reference_batch_size: 32
data:
  batch_size: 32
  augment: false
  val_fraction: 0.02
  test_fraction: 0.04
trainer:
  max_epochs: 48
  steps_per_epoch: 50
  val_check_interval: 2400  # each validation weighs the network's costs anew
  checkpoint_every_n_steps: 400
  log_every_n_steps: 100
  precision: 32-true
  compile: false
eval:
  val_puzzles: 64
  test_puzzles: 256
