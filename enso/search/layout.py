"""Prepares a problem for the search: drops what its clues rule out, sorts it into cells, and orders its groups.

A group that needs all its members makes them clues. What they rule out is dropped, and nothing is propagated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.samplers.answers import Floats
from enso.search.factors import Factors, over_cells, restricted
from enso.system.compiled import compiled
from enso.tasks.factors import Array, SoftCosts
from enso.tasks.problem import EXACTLY_ONE, KINDS, OBJECTIVE_WEIGHT, Flags, Numbers, Problem, starts_of

SHAPES = 4
_FIRST_FIT_LAYERS = 62  # as many as a mask holds
_MOST_NEIGHBOURS = 64  # of a member's groups that count towards overlap, so that the work stays linear


@dataclass(frozen=True)
class Reduced:
    problem: Problem  # its first groups are the cells, which hold its candidates in order
    cells: int
    origin: Numbers  # [N], each candidate's number in the whole problem, or -1 for a complement
    is_clue: Flags  # for each candidate of the whole problem
    factors: Factors | None = None
    objective: Array | None = None  # [N], whole numbers
    costs: SoftCosts | None = None  # the objective and the soft costs together, scaled so that a usual one is 1
    cuts_of_whole: Callable[[Flags, Flags], list[list[Array]]] | None = None

    @cached_property
    def first_of_cell(self) -> Numbers:  # [C + 1]
        return starts_of(self.problem.sizes[: self.cells])

    @cached_property
    def size(self) -> int:
        """In members of groups, or what costs a step as much."""
        factors = self.factors
        return len(self.problem.members) + (int(2 * factors.first_edge[-1]) + len(factors.arcs) if factors else 0)

    @cached_property
    def _numbers(self) -> Numbers:
        """For each candidate of the whole problem, its number here, or -1."""
        numbers = np.full(len(self.is_clue) + 1, -1, np.int32)
        numbers[self.origin] = np.arange(len(self.origin))
        return numbers[:-1]

    def cuts(self, choices: Array) -> list[Array]:
        """Sets of its candidates, by which these choices break a rule on connected parts. Solutions meet them all."""
        found = self.cuts_of_whole(self.expand(choices), self._numbers >= 0) if self.cuts_of_whole else []
        return [self._numbers[cut] for cuts in found for cut in cuts]

    def to_row(self) -> Numbers:
        """As plain numbers, for stores and batches. The way back to the whole problem is left out."""
        problem = self.problem
        counts = [len(self.origin), len(problem.kinds), len(problem.members), self.cells]
        above_one = np.trim_zeros(problem.quotas - 1, "b")  # so that padding reads as quotas of one
        return np.concatenate([counts, problem.kinds, problem.sizes, problem.members, above_one]).astype(np.int32)

    @classmethod
    def from_row(cls, row: Numbers) -> "Reduced":
        """Reads what `to_row` gave, which may be padded."""
        candidates, groups, members, cells = row[:4].tolist()
        _, kinds, sizes, held, rest = np.split(row, np.cumsum([4, groups, groups, members]))
        problem = Problem.from_arrays(candidates, kinds, sizes, held)
        problem.quotas[: len(rest)] += rest[:groups]
        return cls(problem, cells, np.arange(candidates, dtype=np.int32), np.zeros(candidates, bool))

    def expand(self, choices: NDArray[np.integer]) -> Flags:  # [C] -> the whole problem's flags
        is_chosen, origin = self.is_clue.copy(), self.origin[choices]
        is_chosen[origin[origin >= 0]] = True
        return is_chosen

    def restrict(self, is_chosen: Flags) -> Flags:  # the whole problem's flags -> [N]
        """Flags its own candidates. A complement follows its candidate."""
        kept = is_chosen[self.origin]
        return np.where(self.origin >= 0, kept, ~np.roll(kept, 1))


@compiled
def _take_in_order(order: Numbers, starts: Numbers, members: Numbers, candidates: int) -> tuple[Numbers, Numbers]:
    """The groups that share nothing with those taken before them, and their members."""
    is_taken, groups, held = np.zeros(candidates, np.bool_), np.empty_like(order), np.empty(candidates, np.int32)
    count = covered = 0
    for group in order:
        own = members[starts[group] : starts[group + 1]]
        for member in own:
            if is_taken[member]:
                break
        else:
            groups[count], count = group, count + 1
            for member in own:
                is_taken[member], held[covered], covered = True, member, covered + 1
    return groups[:count], held[:covered]


def _disjoint_groups(sizes: Numbers, members: Numbers, candidates: int, is_needed: Flags) -> tuple[Numbers, Numbers]:
    """Takes disjoint groups greedily, the needed ones first, in the order that leaves the fewest candidates out."""
    starts, best = starts_of(sizes), None
    for keys in (np.zeros_like(sizes), -np.arange(len(sizes)), -sizes):
        taken = _take_in_order(np.lexsort((keys, ~is_needed)).astype(np.int32), starts, members, candidates)
        if len((best := max(best or taken, taken, key=lambda got: len(got[1])))[1]) == candidates:
            break
    return best or taken


def _costs(whole: Problem, origin: Numbers, numbers: Numbers, is_clue: Flags, starts: Numbers) -> SoftCosts | None:
    soft = whole.soft or SoftCosts(np.zeros(len(is_clue)))
    own, pairs = soft.field(is_clue) / OBJECTIVE_WEIGHT, numbers[soft.pairs]
    own = np.append(own + (0 if whole.objective is None else whole.objective * float(whole.objective_unit)), 0)[origin]
    own -= np.minimum.reduceat(own, starts[:-1]).repeat(np.diff(starts))
    is_open = (pairs >= 0).all(1)
    shares = abs(soft.of_pairs[is_open]).repeat(2) / OBJECTIVE_WEIGHT / 4
    sizes = own + np.bincount(pairs[is_open].ravel(), shares, len(own))
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return None
    return SoftCosts(own / sizes.mean(), pairs[is_open], soft.of_pairs[is_open] / OBJECTIVE_WEIGHT / sizes.mean())


@compiled
def _open_part(starts: Numbers, members: Numbers, low: Numbers, high: Numbers, candidates: int) -> tuple[Array, ...]:
    """The clues and the open candidates. Then each group's clues, its size if it is kept, and the members of those."""
    is_clue, is_open = np.zeros(candidates, np.bool_), np.ones(candidates, np.bool_)
    given, sizes, kept, end = np.zeros_like(low), np.zeros_like(low), np.empty_like(members), 0
    for group in range(len(low)):
        for at in range(starts[group], starts[group + 1] * (starts[group + 1] - starts[group] == low[group])):
            is_clue[members[at]], is_open[members[at]] = True, False
    for group in range(len(low)):
        for at in range(starts[group], starts[group + 1]):
            given[group] += is_clue[members[at]]
        for at in range(starts[group], starts[group + 1] * (given[group] >= high[group])):
            is_open[members[at]] = False
    for group in range(len(low)):
        size, quota = 0, (low[group] or high[group]) - given[group]
        for at in range(starts[group], starts[group + 1]):
            kept[end + size], size = members[at], size + is_open[members[at]]
        if quota > 0 and size > quota * (low[group] == 0):
            sizes[group], end = size, end + size
    return is_clue, is_open, given, sizes, kept[:end]


def reduce_problem(problem: Problem) -> Reduced:
    groups = problem.starts, problem.members, *problem.bounds
    is_clue, is_open, given, sizes, members = _open_part(*groups, len(problem.names))
    is_kept = sizes > 0
    kinds, sizes, quotas = problem.kinds[is_kept], sizes[is_kept], (problem.quotas - given)[is_kept]

    is_single = (kinds == EXACTLY_ONE) & (quotas == 1)
    singles = members if is_single.all() else members[is_single.repeat(sizes)]
    in_tables = np.bincount(problem.tables.cells, minlength=len(is_kept)) > 0
    is_possible, needed = is_open | is_clue, in_tables[is_kept][is_single]
    cells, in_cells = _disjoint_groups(sizes[is_single].astype(np.int32), singles, len(is_open), needed)
    cells = np.flatnonzero(is_single)[cells].astype(np.int32)
    is_open[in_cells] = False
    left_out = np.flatnonzero(is_open)
    origin = np.concatenate([in_cells, np.column_stack([left_out, np.full_like(left_out, -1)]).ravel()])

    renumbered = np.full(len(is_clue) + 1, -1, np.int32)
    renumbered[origin] = np.arange(len(origin))
    is_other = np.ones(len(kinds), bool)
    is_other[cells] = False
    cell_sizes = np.concatenate([sizes[cells], np.full_like(left_out, 2)])
    kinds = np.concatenate([np.full_like(cell_sizes, EXACTLY_ONE), kinds[is_other]])
    members = np.concatenate([np.arange(len(origin)), renumbered[members[np.repeat(is_other, sizes)]]])
    quotas = np.concatenate([np.ones_like(cell_sizes), quotas[is_other]])
    reduced = Problem.from_arrays(len(origin), kinds, np.concatenate([cell_sizes, sizes[is_other]]), members, quotas)
    starts, cell_of = starts_of(cell_sizes), np.full(len(is_kept), -1, np.int32)
    cell_of[np.flatnonzero(is_kept)[cells]] = np.arange(len(cells))
    tables = restricted(problem.tables, problem.starts, problem.members, is_possible, cell_of)
    factors = over_cells(problem.sums, tables, renumbered, is_clue, starts)
    objective = None if problem.objective is None else np.append(problem.objective, 0)[origin]
    costs = _costs(problem, origin, renumbered, is_clue, starts) if problem.has_costs else None
    cuts = problem.cuts if problem.parts else None
    return Reduced(reduced, len(cell_sizes), origin.astype(np.int32), is_clue, factors, objective, costs, cuts)


class Layout(NamedTuple):
    """Groups are sorted by kind, then layer, both falling, so the cells come last. A layer's groups share no member."""

    first_of_cell: Numbers  # [C + 1]
    end_of_kind: Numbers  # [4]: kind k runs from `end_of_kind[k + 1]` to `end_of_kind[k]`
    first_member: Numbers  # [F + 1]
    members: Numbers  # [E]
    shapes: Floats  # [F, 4], see `_shapes`
    layers: Numbers  # [F]
    quotas: Numbers = np.zeros(0, np.int32)  # [F], or empty where all are 1
    own_edges: Numbers = np.zeros(0, np.int32)  # [C], where each cell's members start


@compiled
def _layers(candidates: int, kinds: Numbers, first_member: Numbers, members: Numbers) -> Numbers:
    layers, used, above = np.empty_like(kinds), np.zeros(candidates, np.int64), np.zeros(candidates, np.int32)
    for group in range(len(kinds)):
        if group and kinds[group] != kinds[group - 1]:
            used[:], above[:] = 0, 0
        held = members[first_member[group] : first_member[group + 1]]
        taken, layer, overflow = 0, 0, _FIRST_FIT_LAYERS
        for member in held:
            taken, overflow = taken | used[member], max(overflow, above[member])
        while taken >> layer & 1:
            layer += 1
        layers[group] = layer if layer < _FIRST_FIT_LAYERS else overflow
        for member in held:
            if layer < _FIRST_FIT_LAYERS:
                used[member] |= 1 << layer
            else:
                above[member] = overflow + 1
    return layers


@compiled
def _shapes(candidates: int, kinds: Numbers, first_member: Numbers, members: Numbers) -> Floats:
    """Four numbers from 0 to 1. They grow as a group is smaller, as its members share more other groups in pairs,
    as they are in more groups, and as more of those are not of the kind exactly-one.
    """
    groups, first_group = len(first_member) - 1, np.zeros(candidates + 1, np.int32)
    for member in members:
        first_group[member + 1] += 1
    for candidate in range(candidates):
        first_group[candidate + 1] = first_group[candidate] + min(first_group[candidate + 1], _MOST_NEIGHBOURS)
    filled, groups_of = first_group.copy(), np.empty(first_group[-1], np.int32)
    for group in range(groups):
        for member in members[first_member[group] : first_member[group + 1]]:
            if filled[member] < first_group[member + 1]:
                groups_of[filled[member]] = group
                filled[member] += 1

    shapes, shared, seen_by = np.empty((groups, SHAPES), np.float32), np.zeros(groups, np.int32), np.full(groups, -1)
    for group in range(groups):
        size, pairs, links, loose = max(2, first_member[group + 1] - first_member[group]), 0, 0, 0
        for member in members[first_member[group] : first_member[group + 1]]:
            for other in groups_of[first_group[member] : first_group[member + 1]]:
                if other != group:
                    shared[other] = shared[other] + 1 if seen_by[other] == group else 0
                    seen_by[other], pairs = group, pairs + shared[other]
                    links, loose = links + 1, loose + (kinds[other] != EXACTLY_ONE)
        shapes[group, 0], shapes[group, 1] = 2 / size, pairs / (pairs + size * (size - 1) / 2)
        shapes[group, 2], shapes[group, 3] = links / (links + 4 * size), loose / max(1, links)
    return shapes


def lay_out(reduced: Reduced) -> Layout:
    problem, candidates = reduced.problem, len(reduced.origin)
    starts = starts_of(problem.sizes)
    layers = _layers(candidates, problem.kinds, starts, problem.members)
    order = np.lexsort((problem.sizes, -layers, -problem.kinds))  # runs of one size suit the branch predictor
    sizes = problem.sizes[order]
    first_member = starts_of(sizes)
    members = problem.members[np.arange(first_member[-1]) + (starts[order] - first_member[:-1]).repeat(sizes)]
    end_of_kind = len(order) - starts_of(np.bincount(problem.kinds, minlength=len(KINDS)))
    shapes = _shapes(candidates, problem.kinds, starts, problem.members)[order]
    quotas = problem.quotas[order] if (problem.quotas != 1).any() else np.zeros(0, np.int32)
    if len(quotas):
        shapes[:, 0] = (shapes[:, 0] * quotas).clip(max=1)
    own_edges = first_member[order.argsort()[: reduced.cells]] if reduced.factors else quotas[:0]
    cells = starts[: reduced.cells + 1]
    return Layout(cells, end_of_kind, first_member, members, shapes, layers[order], quotas, own_edges)
