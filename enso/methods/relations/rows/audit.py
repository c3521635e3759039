"""Tests the rules against the examples, for false rules and missing ones."""

from collections import defaultdict
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from enso.methods.relations.rows.evidence import Evidence, tolerated
from enso.methods.relations.rows.rules import Count, Counts

_FAMILY, _SPREAD, _SHUFFLED = 4, 8, 4096
_RARELY = 0.004  # of the examples, which a rule or an unseen pair may refuse
_CLIFF = 60  # times as many shuffled rows as examples must break a rule that stays in spite of a few
_MARGIN = 1.3  # over what luck has been seen to do
_FORESEEN = 6  # examples that must have been expected to break a rule
_MOST_FOR_PAIRS, _CLASSIFIER_STEPS, _FEWEST_TO_CLASSIFY = 1024, 200, 100
TOLD_APART = 0.7


def shuffled(examples: Evidence, random: np.random.Generator, count: int = _SHUFFLED) -> Evidence:
    rows = np.resize(examples.rows, (count, examples.cells))
    return Evidence(random.permuted(rows, axis=0), examples.symbols)


def _credible_noise(examples: Evidence, rules: Counts, is_wary: bool) -> float:
    """Estimates the share of wrong cells, from the shapes whose rules are all broken about equally, at both bounds.

    Only shapes of three cells or more count, spread over several: among a few, a tendency looks like a rule with noise.
    """
    (broken, exposed), families = examples.breaches(rules), defaultdict(list)
    cells_of = [rule.cells(rules.symbols) for rule in rules]
    for at, (rule, cells) in enumerate(zip(rules, cells_of, strict=True)):
        if len(cells) > 2 and not (is_wary and rule.high > max(1, rule.low)):
            families[len(cells), rule.low, rule.high].append(at)
    through = possible = 0.0
    for places in (some for some in families.values() if len(some) >= _FAMILY):
        own, chances = broken[:, places], exposed[:, places]
        expected = (chances * own.sum() / max(1, chances.sum()))[chances > 0]
        is_usual = abs(own[chances > 0] - expected) <= 0.3 * expected + 3 * np.sqrt(expected) + 1
        is_spread = len(set().union(*(cells_of[at] for at in places))) >= min(_SPREAD, rules.cells / 2)
        if is_spread and is_usual.size and is_usual.mean() > 0.9:
            through, possible = through + own.sum(), possible + chances.sum()
    return through / max(1, possible)


def is_a_clause(rule: Count, symbols: int) -> bool:
    """Whether it forbids just one combination: that all of its cells hold members, or that none does."""
    cells = len(rule.cells(symbols))
    return rule[1:] in ((0, cells - 1), (1, cells))


def _is_a_cliff(examples: Evidence, rule: Count) -> bool:
    """Whether a forbidden combination of three cells or more would have been seen, going by its parts.

    Where columns go together, its parts alone may make it rare.
    """
    cells, symbols = np.divmod(rule.members, examples.symbols)
    own = np.unique(cells)
    if len(own) < 3 or not is_a_clause(rule, examples.symbols):
        return True
    holds = np.stack([np.isin(examples.rows[:, cell], symbols[cells == cell] + 1) for cell in own])
    is_known = examples.rows[:, own].T > 0
    holds = is_known & ~holds if rule.low else holds
    for left_out, last in enumerate(holds):
        others = np.delete(holds, left_out, 0)
        chance = min((last & one).sum() / max(1, (is_known[left_out] & one).sum()) for one in others)
        if chance * (others.all(0) & is_known[left_out]).sum() < _FORESEEN:
            return False
    return True


def _among_the_possible(rules: list[Count]) -> dict[Count, Count]:
    """Each rule, by its form without the values that its columns never hold. They make a small rule look large."""
    absent = {member for rule in rules if not rule.high for member in rule.members}
    trimmed = (one._replace(members=tuple(sorted({*one.members} - absent))) if one.high else one for one in rules)
    return {short: rule for short, rule in zip(trimmed, rules, strict=True) if short.members}


def without_false_rules(
    examples: Evidence, rules: list[Count], others: Evidence, is_wary: bool = False
) -> tuple[list[Count], float]:
    """The rules, and the share of wrong cells. A rule that noise does not excuse is widened to fit, or dropped.

    `others` are the examples with each column shuffled. With `is_wary`, only exact counts and clashes can show noise.
    """
    rules = list(whole := _among_the_possible(rules))
    is_telling = others.breaches(Counts.of(examples.cells, examples.symbols, rules))[0].any(0)
    tested = zip(rules, is_telling, strict=True)
    rules = [one for one, tells in tested if not one.high or (tells and _is_a_cliff(examples, one))]
    counts, size = Counts.of(examples.cells, examples.symbols, rules), len(examples.rows)
    noise, (broken, exposed) = _credible_noise(examples, counts, is_wary), examples.breaches(counts)
    by_chance = others.breaches(counts)[0].sum(0) * size / len(others.rows)
    is_excused = (broken <= tolerated(noise * exposed) + (noise > 0)).all(0)
    is_excused |= broken.sum(0) <= np.minimum(max(1, _RARELY * size), by_chance / _CLIFF)
    kept = []
    for rule, stays in zip(rules, is_excused, strict=True):
        if not stays and len(rule.cells(examples.symbols)) > 1:
            held, hidden = Counts.of(examples.cells, examples.symbols, [rule]).held_and_hidden(examples.rows)
            rule = Count(rule.members, min(rule.low, int((held + hidden).min())), max(rule.high, int(held.max())))
            refused = others.breaches(Counts.of(examples.cells, examples.symbols, [rule]))[0].sum() / len(others.rows)
            if refused * size < 4 * np.log(examples.seen.size):
                continue
        kept.append(whole.get(rule, rule))
    return kept, noise


def with_unseen_pairs(examples: Evidence, rules: list[Count], others: Evidence) -> list[Count]:
    """Adds pairs of values that no example has, and drops the rules that the examples may have kept by luck.

    The share of examples with a pair that is theirs alone estimates how many new rows would be refused (Good and
    Turing). So a rule over a few cells must be broken by chance more often than nearly all such pairs would be seen.
    """
    size, symbols = examples.seen.size, examples.symbols
    if size > _MOST_FOR_PAIRS and np.count_nonzero(examples.seen) > _MOST_FOR_PAIRS // 4:
        return rules
    examples = Evidence(np.unique(examples.rows, axis=0), symbols)  # or copies would hide how rare a pair is
    live = np.flatnonzero(examples.seen)
    held, cells = examples.one_hot()[:, live], live // symbols
    together, is_apart = held.T @ held, cells[:, None] < cells
    both_known = (examples.is_known.T @ examples.is_known)[np.ix_(cells, cells)]
    expected = np.outer(*[examples.shares.ravel()[live]] * 2) * both_known
    lone = expected * ((together == 1) & is_apart)
    by_luck = np.quantile([lone[np.ix_(*[row > 0] * 2)].max(initial=0) for row in held], 1 - _RARELY, method="higher")
    by_chance = others.breaches(Counts.of(examples.cells, symbols, rules))[0].sum(0) * len(held) / len(others.rows)
    least = min(_CLIFF, _MARGIN * by_luck)
    is_small = [one.high and len({*np.intersect1d(one.members, live) // symbols}) <= 3 for one in rules]
    rules = list(compress(rules, (by_chance >= least) | ~np.array(is_small, bool)))
    is_unseen = (together == 0) & is_apart & (expected > (max(least, 4 + 2 * np.log(len(live))) if by_luck else 1))
    for rule in rules:
        if rule.high <= 1:
            is_unseen[np.ix_(*[np.isin(live, rule.members)] * 2)] = False
    found = list(rules)
    for first, second in sorted({*zip(*(cells[side].tolist() for side in np.nonzero(is_unseen)), strict=True)}):
        alike = defaultdict(list)
        for at in np.flatnonzero((cells == first) & is_unseen[:, cells == second].any(1)):
            alike[tuple(live[is_unseen[at] & (cells == second)].tolist())].append(int(live[at]))
        found += [Count((*ours, *theirs), 0, 1) for theirs, ours in alike.items()]
    return found


def told_apart(examples: Evidence, samples: Evidence, seed: int) -> float:
    """How often a small network tells examples from the rules' own rows, on rows that it was not trained on."""
    count = min(len(examples.rows), len(samples.rows))
    if count < _FEWEST_TO_CLASSIFY:
        return 0.5
    rows: Any = torch.tensor(np.stack([one.one_hot(slice(count)) for one in (examples, samples)], 1))
    rows, labels, learned = rows - rows.mean((0, 1)), torch.tensor([1.0, 0.0]).expand(count, 2), 3 * count // 4
    with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        rows, network = rows.clone(), nn.Sequential(nn.Linear(rows.shape[-1], 64), nn.ReLU(), nn.Linear(64, 1))
        optimiser = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.3, fused=True)
        for batch in torch.randint(learned, (_CLASSIFIER_STEPS, 64)):
            optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(network(rows[batch])[..., 0], labels[batch].clone()).backward()
            optimiser.step()
        share = float(((network(rows[learned:])[..., 0] > 0) == labels[learned:]).float().mean())
    return share if share > 0.5 + 3 * (0.125 / (count - learned)) ** 0.5 else 0.5
