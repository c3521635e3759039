lambda_energy: 0.0
lambda_vicreg: 0.0
lambda_blank: 1.0
lambda_ic: 0.0
lambda_uniq: 0.0
lambda_perception: 0.0
lambda_clue: 0.0
constraint: tp
blank_decay_epochs: 0  # 0 turns a curriculum off
ic_warmup_epochs: 0

terms:
  energy: {weight: "${loss.lambda_energy}", reduction: mean}
  vicreg: {weight: "${loss.lambda_vicreg}", reduction: mean}
  blank: {weight: "${loss.lambda_blank}", reduction: mean, curriculum: decay}
  constraint: {weight: "${loss.lambda_ic}", reduction: mean, curriculum: ramp, file: "${loss.constraint}"}
  uniqueness: {weight: "${loss.lambda_uniq}", reduction: mean, curriculum: ramp}
  perception: {weight: "${loss.lambda_perception}", reduction: mean}
  clue: {weight: "${loss.lambda_clue}", reduction: mean}
