defaults: [_terms, _self_]

ic_warmup_epochs: 1

terms:
  blank: {file: prediction}
  sparsity: {weight: 2.0e-3, reduction: mean, curriculum: ramp}
  uniqueness: null
