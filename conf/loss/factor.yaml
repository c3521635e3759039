defaults: [_terms, _self_]

# From the sweep and the ablations of benchmarks/loss_sweep.sh.
lambda_energy: 0.0
lambda_ic: 0.0
lambda_uniq: 0.1
ic_warmup_epochs: 4
