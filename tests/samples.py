"""Puzzles, files, images and servers that tests make for themselves."""

import contextlib
import gzip
import threading
from functools import cache
from http.server import ThreadingHTTPServer
from itertools import combinations

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from enso.tasks.sudoku.generator import DIFFICULTIES, generate
from enso.tasks.sudoku.rules import CLASSIC, to_text
from tests.shortcuts import once_for_all


@cache
def made(count=8, level="easy"):
    return once_for_all(f"{count} {level}", lambda: list(generate(count, DIFFICULTIES[level], seed=99, rules=CLASSIC)))


def texts(count=8, level="easy"):
    return [(to_text(one.puzzle), to_text(one.solution)) for one in made(count, level)]


def batch(count=4, level="easy"):
    puzzles, solutions, _ = zip(*made(count, level), strict=True)
    return {"puzzles": torch.tensor(np.stack(puzzles)).long(), "solutions": torch.tensor(np.stack(solutions)).long()}


def kaggle_csv(count=40):
    return "puzzle,solution\n" + "".join(f"{puzzle},{solution}\n" for puzzle, solution in texts(count))


CLASHING = "55" + "0" * 79
IMPOSSIBLE = "12345678" + "0" * 9 + "9" + "0" * 63
AMBIGUOUS = "1" + "0" * 80


def write_drawn_digits(folder):
    """IDX files of printed digits. The corner pixel is 1 in training images and 2 in test images."""
    random = np.random.default_rng(0)
    for part, count, mark in (("train", 400, 1), ("t10k", 50, 2)):
        labels, images = np.arange(count, dtype=np.uint8) % 10, []
        for label in labels:
            image = Image.new("L", (28, 28))
            place = tuple((14 + random.integers(-1, 2, 2)).tolist())
            ImageDraw.Draw(image).text(place, str(label), 255, ImageFont.load_default(22), "mm")
            image.putpixel((0, 0), mark)
            images.append(np.asarray(image))
        for kind, array in (("images-idx3", np.stack(images)), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    return folder


@contextlib.contextmanager
def serving(handler):
    handler.log_message = lambda *_: None
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


PAIRS = ["task=table", "data=file", "model=relations", "data.path=pairs.csv", "trainer.steps_per_epoch=40"]
PAIRS += [
    "data.batch_size=64",
    "data.test_fraction=0.06",
    "eval.val_puzzles=4",
    "model.width=8",
    "trainer.max_epochs=6",
]


def graphs(count, seed=0):
    """Graphs of seven vertices, as a 0 or 1 for each pair, with a colouring of each."""
    random = np.random.default_rng(seed)
    colourings = ["".join(row) for row in random.choice(list("rgb"), (count, 7))]
    return [
        ("".join("01"[int(a != b and random.random() < 0.45)] for a, b in combinations(one, 2)), one)
        for one in colourings
    ]


def is_coloured(edges, colours):
    return all(edge == "0" or a != b for edge, (a, b) in zip(edges, combinations(colours, 2), strict=True))


def pairs_csv(pairs):
    return "question,answer\n" + "".join(f"{question},{answer}\n" for question, answer in pairs)
