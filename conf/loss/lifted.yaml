terms:
  refused: {weight: 1.0, reduction: mean}
