# For `enso.eval`: the data that the checkpoint was trained with.
name: null
limit: null
cache_dir: null
mnist_dir: null
