defaults: [factor, _self_]

lambda_perception: 1.0
lambda_clue: 1.0
