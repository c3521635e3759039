defaults: [_terms, _self_]

lambda_blank: 0.0
terms:
  selection: {weight: 1.0, reduction: sum}
