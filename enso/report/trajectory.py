"""One chain's trajectory, as an animation or a strip."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from enso.report.drawing import GREY, INK, PAPER, SIDE, draw_beliefs, draw_energy, draw_settling, font
from enso.solvers.trace import Moment
from enso.system.atomic import atomic_writer
from enso.tasks.sudoku.rules import CLASSIC, Grids

_GAP, _TITLE, _CURVE = 16, 26, 110
_FRAMES, _STRIP_BOARDS = 60, 4
_LEGEND = "Black: clues. Blue: beliefs, small while in doubt. Red: a clash."


@dataclass(frozen=True)
class Trajectory:
    puzzle: Grids
    moments: list[Moment]

    @property
    def is_solved(self) -> bool:
        return bool(CLASSIC.is_solution(self.moments[-1].grid, self.puzzle))

    @property
    def verdict(self) -> str:
        return f"{'Solved in' if self.is_solved else 'Unsolved after'} {self.moments[-1].step:,} steps"

    @cached_property
    def settled_at(self) -> NDArray[np.int64]:  # [C]
        """The step from which each cell kept its last digit."""
        grids, steps = (
            np.stack([moment.grid for moment in self.moments]),
            np.array([moment.step for moment in self.moments]),
        )
        kept_for = np.logical_and.accumulate((grids == grids[-1])[::-1]).sum(0)
        return np.asarray(steps[len(steps) - kept_for])

    def sample(self, count: int) -> list[Moment]:
        return [
            self.moments[index] for index in np.unique(np.linspace(0, len(self.moments) - 1, count).round().astype(int))
        ]

    def caption(self, moment: Moment) -> str:
        if moment is self.moments[-1]:
            return self.verdict
        return f"Step {moment.step:,}: {CLASSIC.clashing_cells(moment.grid).sum()} cells clash"


def _compose(trajectory: Trajectory, shown: list[Moment]) -> Image.Image:
    now = shown[-1].step
    panels = [(trajectory.caption(moment), draw_beliefs(trajectory.puzzle, moment)) for moment in shown]
    panels.append(("Step at which each cell settled", draw_settling(trajectory.puzzle, trajectory.settled_at, now)))
    width, curve_top = _GAP + len(panels) * (SIDE + _GAP), 2 * (_GAP + _TITLE) + SIDE
    image = Image.new("RGB", (width, curve_top + _CURVE + _GAP // 2), PAPER)
    draw = ImageDraw.Draw(image)
    for place, (title, panel) in enumerate(panels):
        draw.text((_GAP + place * (SIDE + _GAP), _GAP), title, INK, font(16))
        image.paste(panel, (_GAP + place * (SIDE + _GAP), _GAP + _TITLE))
    draw.text((_GAP, curve_top - _TITLE), "Energy", INK, font(16))
    draw.text((width - _GAP, curve_top - _TITLE - 8), _LEGEND, GREY, font(13), "ra")
    image.paste(draw_energy(trajectory.moments, shown, now, (width - 2 * _GAP, _CURVE)), (_GAP, curve_top))
    return image


def save_strip(trajectory: Trajectory, path: Path) -> None:
    with atomic_writer(path) as stream:
        _compose(trajectory, trajectory.sample(_STRIP_BOARDS)).save(stream, "PNG")


def save_animation(trajectory: Trajectory, path: Path) -> None:
    palette = _compose(trajectory, trajectory.sample(3)).quantize(96)  # one palette, so that colours do not flicker
    frames = [
        _compose(trajectory, [m]).quantize(palette=palette, dither=Image.Dither.NONE)
        for m in trajectory.sample(_FRAMES)
    ]
    with atomic_writer(path) as stream:
        frames[0].save(
            stream, "GIF", save_all=True, append_images=frames[1:], duration=[150] * (len(frames) - 1) + [3000], loop=0
        )
