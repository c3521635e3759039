"""The panels of a trajectory picture, each `SIDE` pixels wide."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from enso.solvers.trace import Moment
from enso.tasks.sudoku.rules import CLASSIC, Grids

Colour = tuple[int, int, int]
CELL = 36
SIDE = CELL * CLASSIC.digits + 1
PAPER: Colour = (255, 255, 255)
INK: Colour = (28, 32, 40)
GREY: Colour = (100, 106, 118)
RULE: Colour = (205, 209, 216)
BLUE: Colour = (24, 86, 190)
CLUE: Colour = (236, 238, 242)
CLASH: Colour = (253, 208, 200)
_LATE: Colour = (246, 170, 60)
_PLUNGE = 6  # steps
_SURE = 0.8  # above this, a cell shows one large digit


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _blend(start: Colour, end: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(start, end, strict=True))
    return red, green, blue


def _cells(fills: Sequence[Colour]) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (SIDE, SIDE), PAPER)
    draw = ImageDraw.Draw(image)
    for cell, fill in enumerate(fills):
        x, y = _centre(cell)
        draw.rectangle((x - CELL // 2, y - CELL // 2, x + CELL // 2, y + CELL // 2), fill, RULE)
    for at in range(0, SIDE, 3 * CELL):
        draw.rectangle((at - 1, 0, at, SIDE), INK)
        draw.rectangle((0, at - 1, SIDE, at), INK)
    return image, draw


def _centre(cell: int) -> tuple[int, int]:
    row, column = divmod(cell, CLASSIC.digits)
    return column * CELL + CELL // 2, row * CELL + CELL // 2


def draw_beliefs(puzzle: Grids, moment: Moment) -> Image.Image:
    grid, clashing = moment.grid, CLASSIC.clashing_cells(moment.grid)
    fills = [CLASH if clash else CLUE if clue else PAPER for clash, clue in zip(clashing, puzzle, strict=True)]
    image, draw = _cells(fills)
    for cell, beliefs in enumerate(moment.beliefs):
        x, y = _centre(cell)
        if beliefs.max() > _SURE or not clashing.any():
            draw.text((x, y), str(grid[cell]), INK if puzzle[cell] else BLUE, font(23), "mm")
            continue
        for digit in np.flatnonzero(beliefs > 0.05).tolist():
            colour = _blend(fills[cell], BLUE, min(1.0, 0.2 + 1.5 * float(beliefs[digit])))
            draw.text((x + 11 * (digit % 3 - 1), y + 11 * (digit // 3 - 1)), str(digit + 1), colour, font(12), "mm")
    return image


def draw_settling(puzzle: Grids, settled_at: NDArray[np.int64], now: int) -> Image.Image:
    """Cells that settle after step `now` are left empty."""
    shown = (puzzle == 0) & (settled_at <= now)
    lateness = np.searchsorted(np.sort(settled_at[puzzle == 0]), settled_at) / max(1, (puzzle == 0).sum())
    fills = [
        CLUE if puzzle[c] else _blend((255, 248, 230), _LATE, lateness[c]) if shown[c] else PAPER
        for c in range(len(puzzle))
    ]
    image, draw = _cells(fills)
    for cell in np.flatnonzero(shown).tolist():
        step = int(settled_at[cell])
        draw.text(_centre(cell), str(step) if step < 10_000 else f"{step // 1000}k", INK, font(12), "mm")
    return image


def draw_energy(moments: Sequence[Moment], marked: Sequence[Moment], now: int, size: tuple[int, int]) -> Image.Image:
    """The curve up to step `now`."""
    image = Image.new("RGB", size, PAPER)
    draw = ImageDraw.Draw(image)
    left, right, top, bottom = 48, size[0] - 6, 8, size[1] - 20
    energies = np.nan_to_num([moment.energy for moment in moments], posinf=0, neginf=0)
    # The first steps fall so far that they would flatten the rest, so they run off the top.
    low, high = energies.min(), energies[min(_PLUNGE, len(energies) // 4) :].max()

    def place(moment: Moment) -> tuple[float, float]:
        height = np.nan_to_num((min(moment.energy, high) - low) / (high - low or 1), posinf=0, neginf=0)
        return left + (right - left) * moment.step / max(1, moments[-1].step), bottom - (bottom - top) * float(height)

    draw.line([(left, top), (left, bottom), (right, bottom)], RULE)
    draw.line([place(moment) for moment in moments if moment.step <= now], BLUE, 1)
    for x, y in map(place, marked):
        draw.ellipse((x - 4, y - 4, x + 4, y + 4), INK)
    for value, y in ((high, top), (low, bottom)):
        draw.text((left - 5, y), f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}", GREY, font(12), "rm")
    draw.text((left, bottom + 5), "0", GREY, font(12), "lt")
    draw.text((right, bottom + 5), f"step {moments[-1].step:,}", GREY, font(12), "rt")
    return image
