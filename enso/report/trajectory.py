"""Draws one chain's trajectory, as an animation or a strip."""

import colorsys
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from enso.errors import require
from enso.samplers.answers import Floats, Moment
from enso.system.writing import atomic_writer
from enso.tasks.base import Instance, Sketch
from enso.tasks.grid import Puzzle
from enso.tasks.records import RecordQuestion
from enso.tasks.sudoku.rules import CLASSIC, SYMBOLS, Grids, Rules
from enso.tasks.table import Question
from enso.wording import FOUND_BY, counted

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
_HOT: Colour = (220, 110, 0)
_MOST_TILES = 4096
_PLUNGE = 6  # steps
_SURE = 0.8  # above this, a cell shows one large digit
_MOST_PLACES = 10_000
_GAP, _TITLE, _CURVE = 16, 26, 110
_FRAMES, _STRIP_BOARDS, _MOST_KEPT = 60, 4, 256
_LEGEND = "Black: clues. Blue: beliefs, small while in doubt. Red: a clash."
_ROW_LEGEND = "Grey: given. Red: at fault by the learned rules."


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _blend(start: Colour, end: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(start, end, strict=True))
    return red, green, blue


def _hue(number: int) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(number * 0.381966 % 1, 0.8, 0.7))
    return (red, green, blue) if number else PAPER


def _fills(sketch: Sketch) -> list[Colour]:
    fills = [_hue(hue) for hue in sketch.hues] or [PAPER] * len(sketch.labels)
    for flags, colour in ((sketch.is_given, CLUE), (() if sketch.hues else sketch.is_faulty, CLASH)):
        for place in np.flatnonzero(flags):
            fills[place] = colour
    return fills


class _Grid:
    """A sketch's cells and lines, as large as a 9 x 9 board, or larger if its cells would be too small."""

    def __init__(self, sketch: Sketch, fills: Sequence[Colour]) -> None:
        widest = max((font(11).getlength(text) for text in (*sketch.notes.values(), *sketch.labels)), default=0)
        self.columns, self.cell = (
            sketch.columns,
            max(22, min(2 * CELL, (SIDE - 1) // sketch.columns), min(4 * CELL, round(widest) + 6)),
        )
        lines = max((len(text.split()) for place, text in sketch.margins.items() if place[0] < 0), default=0)
        letters = max((font(13).getlength(text) for place, text in sketch.margins.items() if place[1] < 0), default=0)
        self.rim = 10 * bool(sketch.margins)
        self.left, self.top = self.rim + round(letters), self.rim + 15 * lines
        size = (
            self.left + self.rim + self.cell * self.columns + 1,
            self.top + self.rim + self.cell * -(-len(fills) // self.columns) + 1,
        )
        self.image = Image.new("RGB", size, PAPER)
        self.draw = ImageDraw.Draw(self.image)
        for place, fill in enumerate(fills):
            self.draw.rectangle(self.box(place), fill, RULE)
        self._outline(sketch.regions or [1] * len(fills), 0, INK, 2)
        self._outline(sketch.cages, 3, GREY, 1)
        for place, joins in enumerate(sketch.joins):
            left, top, right, bottom = self.box(place)
            x, y = (left + right) // 2, (top + bottom) // 2
            for end in compress(((x, top), (right, y), (x, bottom), (left, y)), joins):
                self.draw.line([(x, y), end], BLUE, 3)
        for (row, column), text in sketch.margins.items():
            self._in_the_margin(row, column, text)
        for place, note in sketch.notes.items():
            left, top, *_ = self.box(place)
            self.draw.rectangle(self.draw.textbbox((left + 2, top + 1), note, font(10)), fills[place])
            self.draw.text((left + 2, top + 1), note, INK, font(10))

    def _in_the_margin(self, row: float, column: float, text: str) -> None:
        x, y = self.left + self.cell * column, self.top + self.cell * row
        if row < 0:
            for at, word in enumerate(reversed(text.split())):
                self.draw.text((x, self.top - 4 - 15 * at), word, INK, font(13), "md")
        elif column < 0:
            self.draw.text((self.left - 5, y), text, INK, font(13), "rm")
        else:
            self.draw.ellipse((x - 9, y - 9, x + 9, y + 9), PAPER, GREY)
            self.draw.text((x, y), text, INK, font(11), "mm")

    def box(self, place: int, inset: int = 0) -> tuple[int, int, int, int]:
        row, column = divmod(place, self.columns)
        top, left = self.top + self.cell * row, self.left + self.cell * column
        return left + inset, top + inset, left + self.cell - inset, top + self.cell - inset

    def _outline(self, parts: Sequence[int], inset: int, colour: Colour, width: int) -> None:
        for place, part in enumerate(parts):
            (left, top, right, bottom), column = self.box(place, inset), place % self.columns
            sides = (
                (place - 1 if column else -1, (left, top, left, bottom)),
                (place + 1 if column + 1 < self.columns else -1, (right, top, right, bottom)),
                (place - self.columns, (left, top, right, top)),
                (place + self.columns, (left, bottom, right, bottom)),
            )
            for beside, line in sides:
                if (part or not inset) and (not 0 <= beside < len(parts) or parts[beside] != part):
                    self.draw.line(line, colour, width)

    def underline(self, energies: Floats | None) -> None:  # for each place
        """A bar that fills at an energy of 2."""
        for place, energy in enumerate(() if energies is None else energies.tolist()):
            left, _, right, bottom = self.box(place, 4)
            if energy > 0:
                self.draw.rectangle((left, bottom - 2, left + (right - left) * min(1, energy / 2), bottom), _HOT)

    def write(
        self, place: int, text: str, colour: Colour, share: float = 0.64, shift: tuple[float, float] = (0, 0)
    ) -> None:
        left, top, *_ = self.box(place)
        size = max(7, round(self.cell * min(share, 1.5 / max(1, len(text)))))
        self.draw.text(
            (left + self.cell * (0.5 + shift[0]), top + self.cell * (0.5 + shift[1])), text, colour, font(size), "mm"
        )


def _draw_ring(sketch: Sketch) -> Image.Image:
    count, size = len(sketch.labels), min(900, max(SIDE, 7 * len(sketch.labels)))
    image, radius = Image.new("RGB", (size, size), PAPER), max(2.0, min(12, 1.4 * size / max(1, count)))
    draw, angles = ImageDraw.Draw(image), np.linspace(0, 2 * np.pi, count, endpoint=False)
    points = (size / 2 + (size / 2 - radius - 2) * np.column_stack([np.sin(angles), -np.cos(angles)])).tolist()

    def is_clash(edge: tuple[int, int]) -> bool:
        return all(sketch.is_faulty[end] for end in edge) and sketch.hues[edge[0]] == sketch.hues[edge[1]]

    for first, second in sorted(sketch.edges, key=is_clash):
        clashes = is_clash((first, second))
        draw.line([*points[first], *points[second]], "firebrick" if clashes else RULE, 1 + clashes)
    for (x, y), fill, label in zip(points, _fills(sketch), sketch.labels, strict=True):
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill, GREY)
        if radius > 8:
            draw.text((x, y), label, INK, font(11), "mm")
    return image


def draw_sketch(sketch: Sketch, energies: Floats | None = None) -> Image.Image:
    """`energies` has each place's share."""
    require(len(sketch.labels) <= _MOST_PLACES, f"A picture has at most {_MOST_PLACES:,} places.")
    if not sketch.columns:
        return _draw_ring(sketch)
    grid = _Grid(sketch, _fills(sketch))
    for place, label in enumerate(sketch.labels):
        grid.write(place, label, INK if sketch.hues or (sketch.is_given and sketch.is_given[place]) else BLUE)
        if sketch.hues and sketch.is_faulty[place]:
            grid.draw.rectangle(grid.box(place, 1), outline="firebrick", width=2)
    grid.underline(energies)
    return grid.image


def draw_beliefs(puzzle: Grids, moment: Moment, rules: Rules) -> Image.Image:
    """Above 9 x 9 there is no room for doubts, so a doubtful digit is paler."""
    sketch = Puzzle.of(puzzle, rules).sketch(moment.grid.tolist())
    fills, across = _fills(sketch), math.ceil(math.sqrt(rules.digits))
    grid, is_done = _Grid(sketch, fills), not any(sketch.is_faulty)
    for cell, beliefs in enumerate(moment.beliefs):
        if beliefs.max() > _SURE or is_done:
            grid.write(cell, sketch.labels[cell], INK if puzzle[cell] else BLUE)
        elif across > 3:
            grid.write(cell, sketch.labels[cell], _blend(fills[cell], BLUE, 0.2 + 0.6 * float(beliefs.max())))
        else:
            for digit in np.flatnonzero(beliefs > 0.05).tolist():
                colour = _blend(fills[cell], BLUE, min(1.0, 0.2 + 1.5 * float(beliefs[digit])))
                down, right = (0.3 * (at - (across - 1) / 2) for at in divmod(digit, across))
                grid.write(cell, SYMBOLS[digit + 1], colour, 1 / 3, (right, down))
    grid.underline(None if moment.group_energies is None else moment.cell_energies)
    return grid.image


def draw_settling(puzzle: Grids, settled_at: NDArray[np.int64], now: int, rules: Rules) -> Image.Image:
    """Cells that settle after step `now` are left empty."""
    shown = (puzzle == 0) & (settled_at <= now)
    lateness = np.searchsorted(np.sort(settled_at[puzzle == 0]), settled_at) / max(1, (puzzle == 0).sum())
    fills = [_blend((255, 248, 230), _LATE, late) if on else PAPER for on, late in zip(shown, lateness, strict=True)]
    fills = [CLUE if clue else fill for clue, fill in zip(puzzle, fills, strict=True)]
    grid = _Grid(Puzzle.of(puzzle, rules).sketch(puzzle.tolist()), fills)
    for cell in np.flatnonzero(shown).tolist():
        step = int(settled_at[cell])
        grid.write(cell, str(step) if step < 10_000 else f"{step // 1000}k", INK, 1 / 3)
    return grid.image


def draw_group_energies(energies: Floats, size: tuple[int, int]) -> Image.Image:  # [F]
    """A tile for each group, in the problem's order. Where there are too many, a tile shows the worst of several."""
    tiles = np.maximum.reduceat(
        np.append(energies, 0), np.arange(0, len(energies) or 1, 1 + len(energies) // _MOST_TILES)
    )
    columns = math.ceil(math.sqrt(len(tiles)))
    image, side = Image.new("RGB", size, PAPER), (min(size) - 1) / columns
    draw = ImageDraw.Draw(image)
    for place, energy in enumerate(tiles.tolist()):
        top, left = (side * at for at in divmod(place, columns))
        draw.rectangle((left, top, left + side, top + side), _blend(CLUE, _HOT, energy), PAPER)
    return image


def chart_heights(energies: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """From 0 to 1, and the energy at half height. The scale is logarithmic above the level after the first plunge."""
    low, span = energies.min(), np.ptp(energies) or 1.0
    knee = (energies[min(_PLUNGE, len(energies) // 4) :].max() - low) / 4 or span
    top = np.log1p(span / knee)
    return np.log1p((energies - low) / knee) / top, float(low + knee * np.expm1(top / 2))


def draw_energy(
    moments: Sequence[Moment], marked: Sequence[Moment], now: int, size: tuple[int, int], term: str | None = None
) -> Image.Image:
    """The curve up to step `now`, of the whole energy or of one of its terms."""
    image = Image.new("RGB", size, PAPER)
    draw = ImageDraw.Draw(image)
    left, right, top, bottom = 58, size[0] - 6, 8, size[1] - 20
    energies = np.nan_to_num([moment.terms[term] if term else moment.energy for moment in moments], posinf=0, neginf=0)
    heights, middle = chart_heights(energies)
    across, rises = (right - left) / max(1, moments[-1].step), ((bottom - top) * heights).tolist()
    places = {now.step: (left + across * now.step, bottom - rise) for now, rise in zip(moments, rises, strict=True)}
    draw.line([(left, top), (left, bottom), (right, bottom)], RULE)
    draw.line([place for step, place in places.items() if step <= now], BLUE, 1)
    for x, y in (places[moment.step] for moment in marked):
        draw.ellipse((x - 4, y - 4, x + 4, y + 4), INK)
    for value, y in ((energies.max(), top), (middle, (top + bottom) / 2), (energies.min(), bottom)):
        draw.text((left - 5, y), f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}", GREY, font(12), "rm")
    draw.text((left, bottom + 5), "0", GREY, font(12), "lt")
    draw.text((right, bottom + 5), f"step {moments[-1].step:,}", GREY, font(12), "rt")
    return image


@dataclass(frozen=True)
class Trajectory:
    instance: Any
    moments: list[Moment]
    refusal: str = ""  # why a model with no checker does not stand by the last answer

    @classmethod
    def record(cls, instance: Instance, moments: Iterable[Moment]) -> "Trajectory":
        """Of a problem, which may be large, it keeps only what it draws, from at most `_MOST_KEPT` moments."""
        kept, stride, places = [], 1, None
        for at, now in enumerate(moments):
            if now.logits.ndim == 1:
                places = instance.sketch(now.answer_to(instance)).place_of_candidate if not at else places
                now = replace(
                    now, logits=now.logits[:0].copy(), shares=None, candidates=None, cell_energies=now.by_place(places)
                )
            if not at % stride:
                kept.append(now)
            if now.logits.ndim == 1 and len(kept) > _MOST_KEPT:
                kept, stride = kept[::2], 2 * stride
        return cls(instance, kept if kept[-1] is now else [*kept, now])

    @property
    def is_solved(self) -> bool:
        last = self.moments[-1]
        return not last.broken_groups and self.instance.obeys_rules(last.answer_to(self.instance))

    @property
    def is_answered(self) -> bool:
        return not (self.instance.is_checked or self.refusal)

    @property
    def verdict(self) -> str:
        outcome = "Solved in" if self.is_solved else "Answered in" if self.is_answered else "Unsolved after"
        outcome = "Fits learned rules in" if self.is_solved and self.instance.is_learned else outcome
        by = FOUND_BY.get(self.moments[-1].by or "") if self.is_solved or self.is_answered else None
        return f"{outcome} {counted(self.moments[-1].step, 'step')}" + f", {by}" * bool(by)

    def sample(self, count: int) -> list[Moment]:
        return [self.moments[at] for at in np.unique(np.linspace(0, len(self.moments) - 1, count).round().astype(int))]

    @cached_property
    def settled_at(self) -> NDArray[np.int64]:  # [C]
        """The step from which each cell kept its last digit."""
        grids = np.stack([moment.grid for moment in self.moments])
        kept_for = np.logical_and.accumulate((grids == grids[-1])[::-1]).sum(0)
        return np.array([moment.step for moment in self.moments])[len(grids) - kept_for]

    def caption(self, moment: Moment) -> str:
        if moment is self.moments[-1]:
            return self.verdict
        if isinstance(self.instance, Puzzle):
            return f"Step {moment.step:,}: {self.instance.rules.clashing_cells(moment.grid).sum()} cells clash"
        broken = moment.broken_groups
        return f"Step {moment.step:,}" + ("" if broken is None else f": {counted(broken, 'group')} broken")

    def panels(self, shown: list[Moment]) -> list[tuple[str, Image.Image]]:
        one, is_board = self.instance, isinstance(self.instance, Puzzle)
        panels = [("Question", draw_sketch(one.sketch(one.clues.tolist(), True)))] if isinstance(one, Question) else []
        panels += [("Question", draw_sketch(one.sketch(None)))] if isinstance(one, RecordQuestion) else []
        for now in shown:
            if is_board:
                drawn = draw_beliefs(one.clues, now, one.rules)
            else:
                drawn = draw_sketch(one.sketch(now.answer_to(one)), now.cell_energies)
            panels.append((self.caption(now), drawn))
        tiled = shown[max(0, len(shown) - 2)]  # in a strip, the last is mostly solved
        if tiled.group_energies is not None and not isinstance(one, Question | RecordQuestion):
            panels.append(
                (
                    f"Each group's energy at step {tiled.step:,}",
                    draw_group_energies(tiled.group_energies, drawn.size),
                )
            )
        if is_board:
            panels.append(
                (
                    "Step at which each cell settled",
                    draw_settling(one.clues, self.settled_at, now.step, one.rules),
                )
            )
        return panels


def _compose(trajectory: Trajectory, shown: list[Moment]) -> Image.Image:
    panels, terms = trajectory.panels(shown), list[Any](shown[0].terms) or [None]
    room = round(font(16).getlength(trajectory.verdict))  # for any caption, so that all frames have one size
    widths = [max(panel.width, 0 if title == "Question" else room) for title, panel in panels]
    lefts, down = np.cumsum([_GAP, *(one + _GAP for one in widths)]).tolist(), max(panel.height for _, panel in panels)
    width, curve_top = max(2 * SIDE, lefts[-1]), 2 * (_GAP + _TITLE) + down + 12
    image = Image.new("RGB", (width, curve_top + _CURVE + _GAP // 2), PAPER)
    draw, each = ImageDraw.Draw(image), (width - _GAP) // len(terms)
    for left, (title, panel) in zip(lefts, panels, strict=False):
        draw.text((left, _GAP), title, INK, font(16))
        image.paste(panel, (left, _GAP + _TITLE))
    legend = (
        _ROW_LEGEND if trajectory.instance.is_learned else _LEGEND * trajectory.instance.is_checked
    ) + " Orange: energy." * (shown[0].group_energies is not None)
    draw.text((width - _GAP, _GAP + _TITLE + down + 6), legend, GREY, font(13), "ra")
    for place, term in enumerate(terms):
        draw.text((_GAP + place * each, curve_top - _TITLE), f"Energy: {term}" if term else "Energy", INK, font(16))
        curve = draw_energy(trajectory.moments, shown, shown[-1].step, (each - _GAP, _CURVE), term)
        image.paste(curve, (_GAP + place * each, curve_top))
    return image


def save_strip(trajectory: Trajectory, path: Path) -> None:
    with atomic_writer(path) as stream:
        _compose(trajectory, trajectory.sample(_STRIP_BOARDS)).save(stream, "PNG", compress_level=3)


def save_animation(trajectory: Trajectory, path: Path) -> None:
    palette = _compose(trajectory, trajectory.sample(3)).quantize(96)  # one palette, so that colours do not flicker
    whole = (_compose(trajectory, [moment]) for moment in trajectory.sample(_FRAMES))
    frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in whole]
    with atomic_writer(path) as stream:
        frames[0].save(
            stream, "GIF", save_all=True, append_images=frames[1:], duration=[150] * (len(frames) - 1) + [3000], loop=0
        )
