defaults: [_terms, _self_]

lambda_energy: 1.0
lambda_ic: 0.0  # from the sweep in docs/results.md
lambda_uniq: 0.1
ic_warmup_epochs: 4
