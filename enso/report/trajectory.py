"""One chain's trajectory, as an animation or a strip."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from enso.report import drawing
from enso.report.drawing import GREY, INK, PAPER, SIDE, draw_energy, draw_sketch, font
from enso.samplers.answers import Moment
from enso.system.writing import atomic_writer
from enso.tasks.grid import Puzzle
from enso.tasks.table import Question
from enso.wording import counted

_GAP, _TITLE, _CURVE = 16, 26, 110
_FRAMES, _STRIP_BOARDS, _MOST_KEPT = 60, 4, 256
_LEGEND = "Black: clues. Blue: beliefs, small while in doubt. Red: a clash."
_ROW_LEGEND = "Grey: given. Red: at fault by the learned rules."


@dataclass(frozen=True)
class Trajectory:
    instance: Any
    moments: list[Moment]

    @classmethod
    def record(cls, instance: Any, moments: Iterable[Moment]) -> "Trajectory":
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
    def verdict(self) -> str:
        outcome = "Solved in" if self.is_solved else "Unsolved after" if self.instance.is_checked else "Answered in"
        outcome = "Fits learned rules in" if self.is_solved and self.instance.is_learned else outcome
        return f"{outcome} {counted(self.moments[-1].step, 'step')}"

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
        panels = [("Question", draw_sketch(one.sketch(one.clues.tolist())))] if isinstance(one, Question) else []
        for now in shown:
            if is_board:
                drawn = drawing.draw_beliefs(one.clues, now, one.rules)
            else:
                drawn = draw_sketch(one.sketch(now.answer_to(one)), now.cell_energies)
            panels.append((self.caption(now), drawn))
        tiled = shown[max(0, len(shown) - 2)]  # in a strip, the last is mostly solved
        if tiled.group_energies is not None:
            panels.append(
                (
                    f"Each group's energy at step {tiled.step:,}",
                    drawing.draw_group_energies(tiled.group_energies, drawn.size),
                )
            )
        if is_board:
            panels.append(
                (
                    "Step at which each cell settled",
                    drawing.draw_settling(one.clues, self.settled_at, now.step, one.rules),
                )
            )
        return panels


def _compose(trajectory: Trajectory, shown: list[Any]) -> Image.Image:
    panels, terms = trajectory.panels(shown), list[Any](shown[0].terms) or [None]
    across, down = panels[0][1].size
    width, curve_top = max(2 * SIDE, _GAP + len(panels) * (across + _GAP)), 2 * (_GAP + _TITLE) + down + 12
    image = Image.new("RGB", (width, curve_top + _CURVE + _GAP // 2), PAPER)
    draw, each = ImageDraw.Draw(image), (width - _GAP) // len(terms)
    for place, (title, panel) in enumerate(panels):
        draw.text((_GAP + place * (across + _GAP), _GAP), title, INK, font(16))
        image.paste(panel, (_GAP + place * (across + _GAP), _GAP + _TITLE))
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
        _compose(trajectory, trajectory.sample(_STRIP_BOARDS)).save(stream, "PNG")


def save_animation(trajectory: Trajectory, path: Path) -> None:
    palette = _compose(trajectory, trajectory.sample(3)).quantize(96)  # one palette, so that colours do not flicker
    whole = (_compose(trajectory, [moment]) for moment in trajectory.sample(_FRAMES))
    frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in whole]
    with atomic_writer(path) as stream:
        frames[0].save(
            stream, "GIF", save_all=True, append_images=frames[1:], duration=[150] * (len(frames) - 1) + [3000], loop=0
        )
