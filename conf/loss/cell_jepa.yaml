defaults: [_terms, _self_]

lambda_energy: 1.0
lambda_blank: 0.0  # the contrastive loss: cross-entropy on the prediction's distances to the targets
terms:
  energy: {reduction: sum}
  guess: {weight: 1.0, reduction: mean}
  wrong_grids: {weight: 0.0, reduction: mean}  # needs model.own_chain_steps
