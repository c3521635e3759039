defaults: [factor, _self_]

lambda_energy: 1.0
lambda_ic: 0.3
lambda_uniq: 0.1
lambda_perception: 1.0
lambda_clue: 1.0
