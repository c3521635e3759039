"""Star Battle: put one star in each row, column and region, so that no two touch, even at a corner.

    python examples/stars.py make 5000 > stars.csv         questions with an answer each
    python examples/stars.py check new.csv answers.txt     how many answers obey the rules

A question gives each cell's region as a letter, row by row. An answer has x for a star. Enso is told none of this.
"""

import argparse
import csv
import itertools
import random
from pathlib import Path

SIDE = 8
REGIONS = "ABCDEFGH"


def touch(first: tuple[int, int], second: tuple[int, int]) -> bool:
    return abs(first[0] - second[0]) <= 1 and abs(first[1] - second[1]) <= 1


def make(chance: random.Random) -> tuple[str, str]:
    """Places the stars, and then grows a region around each."""
    stars = [(0, 0), (0, 0)]
    while any(touch(*pair) for pair in itertools.pairwise(stars)):
        stars = list(enumerate(chance.sample(range(SIDE), SIDE)))
    regions = dict(zip(stars, chance.sample(REGIONS, SIDE), strict=True))
    cells = list(itertools.product(range(SIDE), repeat=2))
    while len(regions) < len(cells):
        (row, column), (down, across) = chance.choice(list(regions)), chance.choice([(0, 1), (1, 0), (0, -1), (-1, 0)])
        if 0 <= row + down < SIDE and 0 <= column + across < SIDE:
            regions.setdefault((row + down, column + across), regions[row, column])
    return "".join(regions[cell] for cell in cells), "".join("x" if cell in stars else "-" for cell in cells)


def is_right(question: str, answer: str) -> bool:
    stars = [divmod(cell, SIDE) for cell, mark in enumerate(answer) if mark == "x"]
    regions = [question[SIDE * row + column] for row, column in stars]
    is_one_each = len(stars) == SIDE and all(len(set(part)) == SIDE for part in (*zip(*stars, strict=True), regions))
    return is_one_each and not any(touch(*pair) for pair in itertools.combinations(stars, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    making, checking = commands.add_parser("make"), commands.add_parser("check")
    making.add_argument("count", type=int)
    making.add_argument("--seed", type=int, default=0)
    checking.add_argument("questions", type=Path)
    checking.add_argument("answers", type=Path)
    options = parser.parse_args()
    if options.command == "make":
        chance = random.Random(options.seed)
        print("question,answer", *(",".join(make(chance)) for _ in range(options.count)), sep="\n")
    else:
        questions = [row["question"] for row in csv.DictReader(options.questions.read_text().splitlines())]
        right = [is_right(*pair) for pair in zip(questions, options.answers.read_text().splitlines(), strict=True)]
        print(f"{sum(right)} of {len(right)} answers obey the rules")


if __name__ == "__main__":
    main()
