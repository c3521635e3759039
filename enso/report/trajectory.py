"""One chain's trajectory, as an animation or a strip."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from enso.inference.problem_engine import Snapshot
from enso.report.drawing import (
    GREY,
    INK,
    PAPER,
    SIDE,
    draw_beliefs,
    draw_energy,
    draw_group_energies,
    draw_settling,
    draw_sketch,
    font,
)
from enso.results.wording import counted
from enso.solvers.settings import Floats
from enso.solvers.trace import Moment
from enso.system.atomic import atomic_writer
from enso.tasks.base import Instance
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules

_GAP, _TITLE, _CURVE = 16, 26, 110
_FRAMES, _STRIP_BOARDS = 60, 4
_LEGEND = "Black: clues. Blue: beliefs, small while in doubt. Red: a clash."


def _tiled(shown: list[Any]) -> Any:
    """The moment whose groups are drawn: in a strip, the one before the last, which is mostly solved."""
    return shown[max(0, len(shown) - 2)]


def _energy_panel(step: int, energies: Floats, size: tuple[int, int]) -> tuple[str, Image.Image]:
    return f"Each group's energy at step {step:,}", draw_group_energies(energies, size)


class _Course:
    moments: list[Any]

    @property
    def is_solved(self) -> bool:
        raise NotImplementedError

    @property
    def verdict(self) -> str:
        return f"{'Solved in' if self.is_solved else 'Unsolved after'} {counted(self.moments[-1].step, 'step')}"

    def sample(self, count: int) -> list[Any]:
        return [self.moments[at] for at in np.unique(np.linspace(0, len(self.moments) - 1, count).round().astype(int))]

    def panels(self, shown: list[Any]) -> list[tuple[str, Image.Image]]:
        raise NotImplementedError


class _Frame(NamedTuple):
    step: int
    energy: float
    broken_groups: int
    chosen: NDArray[np.intp]
    tense: NDArray[np.intp]  # the groups with any energy
    tension: Floats
    places: Floats | None  # the energy of each place in the picture


@dataclass(frozen=True)
class ProblemTrajectory(_Course):
    instance: Instance
    candidates: int
    groups: int
    moments: list[_Frame]

    @classmethod
    def record(cls, instance: Instance, snapshots: Iterable[Snapshot]) -> "ProblemTrajectory":
        """It keeps only what it draws."""
        frames: list[_Frame] = []
        for now in snapshots:
            if not frames:
                places = instance.sketch(instance.answer(now.is_chosen)).place_of_candidate
            chosen, tense = np.flatnonzero(now.is_chosen), np.flatnonzero(now.group_energies)
            frames.append(
                _Frame(
                    now.step,
                    now.energy,
                    now.broken_groups,
                    chosen,
                    tense,
                    now.group_energies[tense],
                    now.by_place(places),
                )
            )
        return cls(instance, len(now.is_chosen), len(now.group_energies), frames)

    def _answer(self, frame: _Frame) -> Any:
        return self.instance.answer(np.bincount(frame.chosen, minlength=self.candidates) > 0)

    @property
    def is_solved(self) -> bool:
        return not self.moments[-1].broken_groups and self.instance.obeys_rules(self._answer(self.moments[-1]))

    def panels(self, shown: list[_Frame]) -> list[tuple[str, Image.Image]]:
        captions = (
            self.verdict
            if one is self.moments[-1]
            else f"Step {one.step:,}: {counted(one.broken_groups, 'group')} broken"
            for one in shown
        )
        boards = [draw_sketch(self.instance.sketch(self._answer(one)), one.places) for one in shown]
        tiled = _tiled(shown)
        energies = np.bincount(tiled.tense, tiled.tension, self.groups).astype(np.float32)
        return [*zip(captions, boards, strict=True), _energy_panel(tiled.step, energies, boards[0].size)]


@dataclass(frozen=True)
class Trajectory(_Course):
    puzzle: Grids
    moments: list[Moment]
    rules: Rules = CLASSIC

    @property
    def is_solved(self) -> bool:
        return bool(self.rules.is_solution(self.moments[-1].grid, self.puzzle))

    @cached_property
    def settled_at(self) -> NDArray[np.int64]:  # [C]
        """The step from which each cell kept its last digit."""
        grids, steps = (
            np.stack([moment.grid for moment in self.moments]),
            np.array([moment.step for moment in self.moments]),
        )
        kept_for = np.logical_and.accumulate((grids == grids[-1])[::-1]).sum(0)
        return np.asarray(steps[len(steps) - kept_for])

    def caption(self, moment: Moment) -> str:
        if moment is self.moments[-1]:
            return self.verdict
        return f"Step {moment.step:,}: {self.rules.clashing_cells(moment.grid).sum()} cells clash"

    def panels(self, shown: list[Moment]) -> list[tuple[str, Image.Image]]:
        boards = [(self.caption(moment), draw_beliefs(self.puzzle, moment, self.rules)) for moment in shown]
        settling = draw_settling(self.puzzle, self.settled_at, shown[-1].step, self.rules)
        tiled = _tiled(shown)
        tiles = [] if tiled.group_energies is None else [_energy_panel(tiled.step, tiled.group_energies, settling.size)]
        return [*boards, *tiles, ("Step at which each cell settled", settling)]


def _compose(trajectory: _Course, shown: list[Any]) -> Image.Image:
    panels, terms = trajectory.panels(shown), list(getattr(shown[0], "terms", ())) or [None]
    across, down = panels[0][1].size
    width, curve_top = max(2 * SIDE, _GAP + len(panels) * (across + _GAP)), 2 * (_GAP + _TITLE) + down + 12
    image = Image.new("RGB", (width, curve_top + _CURVE + _GAP // 2), PAPER)
    draw, each = ImageDraw.Draw(image), (width - _GAP) // len(terms)
    for place, (title, panel) in enumerate(panels):
        draw.text((_GAP + place * (across + _GAP), _GAP), title, INK, font(16))
        image.paste(panel, (_GAP + place * (across + _GAP), _GAP + _TITLE))
    legend = _LEGEND + " Orange: energy." * (getattr(shown[0], "group_energies", 1) is not None)
    draw.text((width - _GAP, _GAP + _TITLE + down + 6), legend, GREY, font(13), "ra")
    for place, term in enumerate(terms):
        draw.text((_GAP + place * each, curve_top - _TITLE), f"Energy: {term}" if term else "Energy", INK, font(16))
        curve = draw_energy(trajectory.moments, shown, shown[-1].step, (each - _GAP, _CURVE), term)
        image.paste(curve, (_GAP + place * each, curve_top))
    return image


def save_strip(trajectory: _Course, path: Path) -> None:
    with atomic_writer(path) as stream:
        _compose(trajectory, trajectory.sample(_STRIP_BOARDS)).save(stream, "PNG")


def save_animation(trajectory: _Course, path: Path) -> None:
    palette = _compose(trajectory, trajectory.sample(3)).quantize(96)  # one palette, so that colours do not flicker
    frames = [
        _compose(trajectory, [m]).quantize(palette=palette, dither=Image.Dither.NONE)
        for m in trajectory.sample(_FRAMES)
    ]
    with atomic_writer(path) as stream:
        frames[0].save(
            stream, "GIF", save_all=True, append_images=frames[1:], duration=[150] * (len(frames) - 1) + [3000], loop=0
        )
