limit: null
batch_size: 16  # boards in one update, over all ranks
micro_batch_size: auto
val_fraction: 0.05555555555555555  # 1/18 each: 8M / 500K / 500K of 9M
test_fraction: 0.05555555555555555
split_seed: 0
group_repeats: true  # copies of a puzzle share a split
augment: true
num_workers: 0
cache_dir: null
