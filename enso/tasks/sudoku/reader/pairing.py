"""Solutions that stand apart from their puzzles, as qqwing prints them, are not puzzles."""

from collections import deque
from collections.abc import Iterable, Iterator

from enso.tasks.sudoku.reader.cells import Entry

_REMEMBERED = 2**16  # puzzles, for a file that lists all its solutions afterwards


def _solves(grid: str, puzzle: Entry, share: float = 1.0) -> bool:
    kept = [clue == digit for clue, digit in zip(puzzle.puzzle, grid, strict=False) if clue != "0"]
    return "0" in puzzle.puzzle and not puzzle.solution and bool(kept) and sum(kept) >= share * len(kept)


def _full_grid(entry: Entry) -> str:
    return entry.solution if entry.fault else "" if "0" in entry.puzzle else entry.puzzle


def pair_solutions(entries: Iterable[Entry], skipped: list[int]) -> Iterator[Entry]:
    held: Entry | None = None
    waiting: deque[Entry] = deque(maxlen=_REMEMBERED)
    is_paired = False
    for entry in entries:
        if held and not is_paired:
            if grid := _full_grid(entry):
                is_paired = True
                if _solves(grid, held, 0.8):  # a damaged solution is still this puzzle's
                    held = held._replace(solution=grid)
                    continue
                if held.fault and not held.solution and not entry.solution:
                    skipped.append(entry.line)
                    continue
            elif (grid := _full_grid(held)) and _solves(grid, entry):
                held, is_paired = entry._replace(solution=grid), True
                continue
        if held:
            yield held._replace(solution="") if held.fault else held
            if not held.solution and not _full_grid(held):
                waiting.append(held)
        held, is_paired = entry, bool(entry.puzzle and entry.solution)
        if waiting and (grid := _full_grid(entry)):
            place = next((at for at in range(min(8, len(waiting))) if _solves(grid, waiting[at])), None)
            if place is not None or waiting[0].fault:
                for _ in range((place or 0) + 1):
                    waiting.popleft()
                skipped.append(entry.line)
                held = None
    if held:
        yield held._replace(solution="") if held.fault else held
