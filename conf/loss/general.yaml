defaults: [_terms, _self_]

lambda_energy: 0.1

terms:
  energy: {file: contrast}
  blank: {file: choice}
  constraint: {file: group_count}
  uniqueness: null
