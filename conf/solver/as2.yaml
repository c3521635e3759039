steps: 1
tp_iterations: 10  # refinements
decode: greedy  # the output that counts: raw, refined or greedy
