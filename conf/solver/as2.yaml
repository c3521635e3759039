steps: 1
tp_iterations: 10
decode: greedy
