"""One chain as it runs, for pictures and pages."""

from collections.abc import Iterator

import numpy as np

from enso.samplers.answers import RULED_OUT, Floats, Moment, thinning_steps
from enso.search.chains import ChainBatch, Search
from enso.search.layout import lay_out, reduce_problem
from enso.tasks.problem import Flags, Problem


def _shares(problem: Problem, energies: Floats, is_chosen: Flags, is_open: Flags) -> Floats:  # [F], [N], [N] -> [N]
    groups, members = problem.group_of_member, problem.members
    bears = np.where(problem.counts(is_chosen)[groups], is_chosen[members], is_open[members])
    each = energies / np.bincount(groups, bears, len(energies)).clip(1)
    return np.bincount(members, bears * each[groups], len(is_chosen)).astype(np.float32)


def watch(
    problem: Problem, search: Search, shape: tuple[int, ...], seed: int, detail: int, internals: bool
) -> Iterator[Moment]:
    """Runs one chain, with logits of this `shape`. A broken sum or table adds 1 to the energy of the groups."""
    reduced = reduce_problem(problem)
    chain = ChainBatch(search.suited_to(reduced), lay_out(reduced), [seed, 0], 1, of=reduced)
    is_own = reduced.origin >= 0
    for step in thinning_steps(search.settings.steps, detail):
        chain.advance(step - chain.steps)
        is_chosen, logits = reduced.expand(chain.choices()), np.where(reduced.is_clue, 0, RULED_OUT)
        logits[reduced.origin[is_own]] = np.log(2) * chain.beliefs[is_own, 0].astype(float)
        energies, is_broken = search.weights.group_energies(problem, is_chosen), problem.broken_groups(is_chosen)
        shares = _shares(problem, energies, is_chosen, logits > RULED_OUT)
        yield Moment(
            chain.steps,
            logits.astype(np.float32).reshape(shape),
            float(energies.sum() + is_broken[len(energies) :].sum()),
            latents=chain.beliefs.copy() if internals else None,
            cell_energies=shares.reshape(shape).sum(1) if len(shape) > 1 else None,
            group_energies=energies,
            candidates=reduced.origin,
            is_chosen=is_chosen,
            broken_groups=int(is_broken.sum()),
            shares=shares,
        )
        if chain.is_done:
            return
