import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from enso.data.batches import EvaluationBatches, TrainingBatches
from enso.data.module import DataSettings, EvaluationSettings, RowData
from enso.data.sources import FileSource, Portion, VisualSource
from enso.data.splits import Split, shuffled
from enso.data.store import cached_store
from enso.errors import DataError
from enso.tasks.sudoku.rules import to_text
from tests.samples import AMBIGUOUS, CLASHING, IMPOSSIBLE, kaggle_csv, made, texts

CACHE, FILE = Path("cache"), Path("puzzles.csv")


def pack(text, **options):
    FILE.write_text(text)
    return FileSource(path=FILE, **options).open(CACHE)


def contents(store):
    return [tuple(map(to_text, pair)) for pair in zip(*store.gather(np.arange(len(store))), strict=True)]


def test_a_file_is_packed_once_and_whole():
    store = pack(kaggle_csv())
    written = store.path.stat().st_mtime_ns
    assert contents(store) == texts(40)
    assert FileSource(path=FILE).open(CACHE).path.stat().st_mtime_ns == written
    assert contents(FileSource(path=FILE, offset=3, limit=2).open(CACHE)) == texts(40)[3:5]


def test_missing_solutions_come_from_the_exact_solver():
    assert contents(pack("\n".join(puzzle for puzzle, _ in texts()))) == texts()


def test_a_changed_file_is_noticed_even_with_its_size_and_time_kept():
    (first, _), (second, _) = texts(2)
    pack(first)
    before = FILE.stat()
    FILE.write_text(second)
    os.utime(FILE, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert contents(FileSource(path=FILE).open(CACHE)) == texts(2)[1:]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (f"{CLASHING},", "clues clash"),
        (f"{IMPOSSIBLE},", "no solution"),
        (f"{AMBIGUOUS},", "more than one"),
        (f"{texts()[0][0][1:]},{texts()[0][1]}", "80 cells"),
        (f"{texts()[0][0]},{texts()[1][1]}", "contradicts a clue"),
    ],
    ids=range(5),
)
def test_a_bad_row_is_named_or_skipped_and_counted(row, reason):
    with pytest.raises(DataError, match=f"line 5: .*{reason}"):
        pack(kaggle_csv(3) + row)
    store = pack(kaggle_csv(3) + row, skip_bad_rows=True)
    assert (len(store), store.header["skipped_rows"]) == (3, 1)


def test_an_interrupted_or_cut_store_is_built_again():
    def blocks(fail):
        yield made()[0].puzzle[None], made()[0].solution[None]
        if fail:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_store(CACHE, {}, [], lambda _: blocks(True))
    assert not list(CACHE.rglob("*.enso*"))
    path = cached_store(CACHE, {}, [], lambda _: blocks(False)).path
    os.truncate(path, path.stat().st_size - 1)
    assert contents(cached_store(CACHE, {}, [], lambda _: blocks(False))) == texts(1)


def test_jobs_that_start_together_build_one_store():
    builds = []

    def blocks(_):
        builds.append(1)
        return ((one.puzzle[None], one.solution[None]) for one in made() * 500)

    with ThreadPoolExecutor(4) as pool:
        sizes = list(pool.map(lambda _: len(cached_store(CACHE, {}, [], blocks)), range(4)))
    assert (builds, sizes) == ([1], [4000] * 4)


@given(st.integers(1, 3000), st.integers(0, 99))
def test_the_shuffle_is_a_permutation(size, seed):
    assert sorted(shuffled(np.arange(size), size, [seed])) == list(range(size))


def test_splits_are_disjoint_and_nine_million_rows_give_the_usual_sizes():
    pack(kaggle_csv(36))
    data = RowData(FileSource(path=FILE), DataSettings(cache_dir=CACHE), EvaluationSettings())
    splits = [data.split(name) for name in ("train", "val", "test")]
    assert [split.size for split in splits] == [32, 2, 2]
    assert len({to_text(row) for split in splits for row in split.gather(np.arange(split.size))[0]}) == 36
    data.everything = Split(range(9_000_000), 0, 9_000_000, None)
    assert [data.split(name).size for name in ("train", "val", "test")] == [8_000_000, 500_000, 500_000]


def test_ranks_get_disjoint_shards_and_each_evaluation_puzzle_once():
    split = Split(pack(kaggle_csv()), 0, 40, 0)
    one_pass = [TrainingBatches(split, 8, 0, False, None, rank, 2)[step] for step in range(5) for rank in range(2)]
    assert len(torch.cat([batch["puzzles"] for batch in one_pass]).unique(dim=0)) == 40
    loaders = [EvaluationBatches(split, 13, 3, None, rank, 2) for rank in range(2)]
    seen = torch.cat([loader[index]["puzzles"] for loader in loaders for index in range(len(loader))])
    assert len(seen) == len(seen.unique(dim=0)) == 13


def test_test_boards_use_test_images_only(mnist_dir):
    source = VisualSource(mix={"boards": Portion(min_clues=30, max_clues=30, count=18)})
    data = RowData(source, DataSettings(cache_dir=CACHE, mnist_dir=mnist_dir), EvaluationSettings())
    for name, mark in (("train", 1), ("val", 1), ("test", 2)):
        boards = EvaluationBatches(data.split(name), 1, 1, data.handwriting[name])[0]
        assert (boards["images"][..., 0, 0] == mark * (boards["puzzles"] > 0)).all()
