defaults: [_terms, _self_]

# From the sweep and the ablations in docs/results.md.
lambda_energy: 0.0
lambda_ic: 0.0
lambda_uniq: 0.1
ic_warmup_epochs: 4
