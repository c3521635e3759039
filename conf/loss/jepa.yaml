defaults: [_terms, _self_]

lambda_energy: 1.0
lambda_vicreg: 1.0
lambda_ic: 0.1
constraint: group_sum
terms:
  energy: {reduction: sum}
  constraint: {reduction: sum}
