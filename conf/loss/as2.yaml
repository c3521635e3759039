defaults: [_terms, _self_]

lambda_perception: 1.0
lambda_clue: 1.0
lambda_ic: 1.0
lambda_uniq: 0.1
blank_decay_epochs: 20
ic_warmup_epochs: 5
