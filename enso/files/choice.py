"""Which columns hold the question, which the answer, and which are left out. `docs/tables.md` states the rule."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from enso.errors import DataError
from enso.files.cells import USUAL_BLANKS, Words
from enso.files.columns import SAMPLE, Sample, differs
from enso.files.fields import Field
from enso.files.names import ANSWER, QUESTION, Columns, are_numbered, hinted_role, places_of, select, words_in
from enso.wording import listed

_ADVICE = "Pass --question and --answer, or --columns for rows that are no pairs"
_WIDE = 3  # columns of single cells, from which a table is taken for rows of cells
_VARIED, _LONGEST_NUMBER = 20, 4
_HASH = re.compile(r"(?i)(?=.*\d)(?=.*[a-f])[\da-f]{6,}")


class Choice(NamedTuple):
    question: list[int]  # or the cells of a row that is no pair
    answer: Sequence[int] = ()


def _unclear(sample: Sample, places: Sequence[int]) -> DataError:
    columns = listed([sample.title(at) for at in sorted(places)], "column")
    return DataError(f"it is unclear what to make of the {columns}. {_ADVICE}")


def _named(sample: Sample, name: re.Pattern[str]) -> list[int]:
    return [at for at, own in enumerate(sample.names) if name.fullmatch(own)]


def _first_word_is(name: re.Pattern[str], sample: Sample, at: int) -> bool:
    return any(map(name.fullmatch, words_in(sample.name(at))[:1]))


def _by_name(sample: Sample, wanted: Words) -> list[int]:
    places = places_of(wanted, sample.names)
    if missing := [name for name, place in zip(wanted, places, strict=True) if place is None]:
        advice = ". If that line is a row, pass --no-header" * (len(missing) == len(wanted))
        raise DataError(f"the header has {listed(sample.names)}, and lacks the model's {listed(missing)}{advice}")
    return [place for place in places if place is not None]


def _as_pair(sample: Sample, places: Sequence[int], by_blanks: bool = True) -> Choice:
    """Orders two columns by their names, or else by a model's sizes, by which has blanks, or as they come."""
    (first, second), known, ranks = places, sample.known, {"question": -1, "answer": 1}
    by_name = [ranks.get(hinted_role(sample.name(at)) or "", 0) for at in (first, second)]
    if by_name[0] != by_name[1]:
        is_swapped = by_name[0] > by_name[1]
    elif known.cells != known.answer_cells:
        is_swapped = sample.length(first, known.cells) != known.cells == sample.length(second, known.cells)
    else:
        only_first, only_second = (sample.symbols(a) - sample.symbols(b) for a, b in ((first, second), (second, first)))
        is_swapped = by_blanks and bool(only_second & USUAL_BLANKS) and not only_first & USUAL_BLANKS
        is_swapped &= sample.length(first) == sample.length(second) and len(only_second) == 1
    return Choice([second], [first]) if is_swapped else Choice([first], [second])


def _varying(sample: Sample) -> list[int]:
    """The columns that could say something of their row."""
    fewest = min(2, len(sample.words[0]))
    return [at for at in range(sample.width) if sample.distinct(at) >= fewest and not sample.is_id(at)]


def holds_rows(sample: Sample, at: int, others: int) -> bool:
    """Whether a column holds lists, or text that seldom repeats and has more cells than there are `others`."""
    words, half = [word for word in sample.words[at][:SAMPLE] if word], min(SAMPLE, len(sample.words[at])) / 2
    is_varied = sample.distinct(at) >= (half if others else min(_VARIED, half))
    if sample.is_array(at):
        return is_varied or not others
    is_spelled = not others and sample.length(at) > 2 and sample.distinct(at) > len(sample.symbols(at))  # as 000 to 111
    if len(words) < half or not (is_varied or (is_spelled and sample.is_regular(at))):
        return False
    are_numbers = all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", word) for word in words) and (
        any("." in word for word in words) or (sample.length(at) <= _LONGEST_NUMBER and not sample.is_regular(at))
    )
    are_shared = others and 2 * sum(sample.columns_with[word] > 2 for word in words) > len(words)
    return sample.length(at) > max(1, others) and not are_numbers and not are_shared


def _without_hashes(sample: Sample, places: list[int]) -> list[int]:
    return [at for at in places if hinted_role(sample.name(at)) or not all(map(_HASH.match, sample.words[at]))]


def _only(sample: Sample, places: list[int], rows: list[int]) -> int:
    """The one column among several that are named alike."""
    if len(places := [at for at in places if at in rows] or places) > 1:
        raise DataError(f"columns {places[0] + 1} and {places[1] + 1} are named alike; rename one, or pass --columns")
    return places[0]


def _beside_one(sample: Sample, lone: int, others: list[int]) -> Choice | None:
    """Decides for a table with just one column of whole rows."""
    role, own = hinted_role(sample.name(lone)), sample.symbols(lone) | USUAL_BLANKS
    if len(others) >= _WIDE and sample.length(lone) < len(others):
        return None
    partners = [  # such a column may have few values, or one in the first rows
        at
        for at in range(sample.width)
        if at != lone and at not in sample.empty and not sample.is_id(at)
        if (len(others) < _WIDE and at in others and {role, hinted_role(sample.name(at))} - {role, None})
        or (sample.length(at) >= max(3, sample.length(lone) / 2) and len(sample.symbols(at) - own) <= 1)
    ]
    if len(partners) == 1:
        return _as_pair(sample, sorted([lone, *partners]))
    if not partners and (role or not others or sample.is_array(lone)):
        return Choice([lone])
    cells = {word for at in others for word in sample.words[at]}
    if len(others) > 1 and not partners and len(sample.symbols(lone) - cells - USUAL_BLANKS) > 1:
        return None  # a name or a remark
    raise _unclear(sample, [lone, *(partners or others)])


def _whole_rows(sample: Sample) -> Choice | None:
    """With no model, two columns of whole rows are a pair, one is a table of rows, and more are unclear."""
    varying, question, answer = _varying(sample), _named(sample, QUESTION), _named(sample, ANSWER)
    beside, named = max(0, len(varying) - 2), question + answer
    hinted = [at for at in varying if hinted_role(sample.name(at))]
    rows = [at for at in varying if holds_rows(sample, at, min(beside, 1) if at in hinted else beside)]
    others = [at for at in varying if at not in rows and at not in named]
    regular = [at for at in rows if sample.is_array(at) or sample.is_regular(at)]
    if question and answer and (sample.known.needs_pairs or not others or {*named} & {*rows}):
        rows = [_only(sample, question, rows), _only(sample, answer, rows)]
        rows += [at for at in _without_hashes(sample, regular) if at not in named]
    else:
        firm = {*regular, *(at for at in hinted if at in rows), *(() if others else {*named} - sample.empty)}
        rows = sorted(firm if len(firm) > 1 or len(others) >= _WIDE else firm | {*rows})
        rows = _without_hashes(sample, rows) if len(rows) > 2 or others else rows
    if len(rows) > 1:
        rows += [at for at in others if _first_word_is(QUESTION, sample, at)]
    if len(rows) > 2:
        raise _unclear(sample, rows)
    return _as_pair(sample, rows) if len(rows) == 2 else _beside_one(sample, rows[0], others) if rows else None


def _remembered(sample: Sample, fields: Sequence[Field]) -> list[int]:
    """The columns that a model's question, or its answer, had in training. Empty if the file has none of them."""
    names, known = [one.name for one in fields], sample.known
    if any(at is not None for at in places_of(names, sample.names)):
        return _by_name(sample, names)
    numbers = [one.number for one in (*known.question, *known.answer)]
    is_alike = not sample.names and all(numbers) and max(numbers, default=0) == sample.width
    return [one.number - 1 for one in fields] if is_alike and known.answer else []


def _rows_for_a_model(sample: Sample) -> Choice | None:
    """Finds the whole rows of a file whose columns are not named as they were in training."""
    known, usable = sample.known, [at for at in range(sample.width) if not sample.is_id(at)]
    question, answer = _named(sample, QUESTION), _remembered(sample, known.answer) or _named(sample, ANSWER)
    sizes, named = {known.cells, known.answer_cells} - {0, 1}, question + answer

    def fits(at: int) -> bool:
        is_whole = any(sample.length(at, size) == size for size in sizes)
        return is_whole and not (known.are_symbols(sample.words[at]) and all(sample.words[at]))

    is_wide = sample.width - len(sample.labels) >= known.cells
    if is_wide and not (known.needs_pairs and question and answer) and not any(map(fits, named)):
        return None
    fitting = sorted(filter(fits, {*usable, *named}))
    question, answer = ([_only(sample, one, fitting)] if one else [] for one in (question, answer))
    rest = [at for at in fitting if at not in named]
    if len(rest) + len(question + answer) < 2 and (rest or answer):  # a damaged question is still the question
        others = [at for at in usable if at not in named + rest]
        hinted = [at for at in others if hinted_role(sample.name(at)) == "question"]
        rest = sorted(rest + (hinted or [at for at in others if _is_damaged_row(sample, at, min(sizes, default=0))]))
    rest = _without_hashes(sample, rest) if len(rest) + len(question + answer) > 2 else rest
    if question and (answer or len(rest) != 1):
        return Choice(question, answer)
    if len(rest) + len(answer) > 2:
        raise _unclear(sample, rest + answer)
    if question or (answer and rest):
        return Choice(question or rest, answer or rest)
    if len(rest) == 2:
        return _as_pair(sample, rest)
    if answer or (rest and hinted_role(sample.name(rest[0])) == "answer"):
        return Choice([], answer or rest)
    return Choice(rest) if rest else None


def _is_damaged_row(sample: Sample, at: int, cells: int) -> bool:
    is_long = sample.length(at) > max(1, cells / 2) and sample.is_regular(at)
    return sample.is_array(at) or (
        is_long and sample.known.are_symbols([one for row in sample.split(at) for one in row])
    )


def _without_labels(sample: Sample) -> list[int]:
    """Empty columns go too, but with no header only at the margins. A model's number of cells always stays."""
    places = list(range(sample.width))
    last, first = (list(takewhile(sample.empty.__contains__, order)) for order in (places[::-1], places))
    labels = sorted(sample.labels, key=lambda at: (not sample.is_id(at), not differs(sample.words[at]), at))
    for at in dict.fromkeys([*labels, *last, *first, *(sorted(sample.empty) if sample.names else ())]):
        if len(places) > max(1, sample.known.cells):
            places.remove(at)
    return places


def _cells(sample: Sample) -> Choice:
    """Decides for a table with a cell in each column."""
    known, places = sample.known, _without_labels(sample)
    if known.cells and sample.width - len(ids := [at for at in sample.labels if sample.is_id(at)]) == 1:
        return Choice([at for at in range(sample.width) if at not in ids])
    is_one_cell = len(places) == 1 and sample.labels and sample.length(places[0]) < 2
    if not known.cells and (is_one_cell or (len(places) == 2 and all(differs(sample.words[at]) for at in places))):
        raise _unclear(sample, range(sample.width))
    names = [sample.name(at) for at in places if at < len(sample.names)]
    wanted = known.names or [one.name for one in known.question if one.name and len(known.question) > 1]
    if all(map(str.isdecimal, names)) and are_numbered(numbers := sorted(names, key=int)):
        places = _by_name(sample, numbers) or places
    elif wanted and any(names):
        places = _by_name(sample, wanted)
    question, answer = ([at for at in places if _first_word_is(name, sample, at)] for name in (QUESTION, ANSWER))
    if not known.cells and question and answer and len(question + answer) == len(places):
        return Choice(question, answer)
    if known.needs_pairs and len(places) == known.cells + known.answer_cells:
        return Choice(places[: known.cells], places[known.cells :])
    return Choice(places)


def by_content(sample: Sample) -> Choice:
    """The choice where the user names no columns. The question is empty if the file holds only answers."""
    known = sample.known
    if any(at is not None for at in places_of(known.names, sample.names)):
        return Choice(_by_name(sample, known.names))
    if question := _remembered(sample, known.question):
        answer = _remembered(sample, known.answer) or [at for at in _named(sample, ANSWER) if at not in question][:1]
        return Choice(question, answer)
    if len(known.answer) > 1 and (answer := _remembered(sample, known.answer)):
        return Choice([], answer)
    return (_rows_for_a_model(sample) if known.cells else _whole_rows(sample)) or _cells(sample)


def _in_models_order(sample: Sample, places: list[int], names: Words) -> list[int]:
    return _by_name(sample, names) if places and set(places_of(names, sample.names)) == set(places) else places


def by_columns(sample: Sample, columns: Columns) -> Choice:
    """The choice with `--columns`. Two columns of whole rows are a pair."""
    known, places = sample.known, select(columns, sample.names, sample.width)
    if len(places) == 2 and not known.names:
        is_pair = known.cells != 2 if known.cells else all(holds_rows(sample, at, 0) for at in places)
        if is_pair or known.needs_pairs:
            return _as_pair(sample, places, by_blanks=False)
    return Choice(_in_models_order(sample, places, known.names or [one.name for one in known.question]))


def by_roles(sample: Sample, question: Columns, answer: Columns) -> Choice:
    """The choice with `--question` or `--answer`. A part that is not named is the model's, or else all that is left."""
    known, parts = sample.known, [select(one, sample.names, sample.width) for one in (question, answer)]
    if both := [sample.title(at) for at in parts[0] if at in parts[1]]:
        raise DataError(f"--question and --answer both take the {listed(both, 'column')}")
    left = [at for at in range(sample.width) if at not in {*parts[0], *parts[1], *sample.empty}]
    rest = [at for at in left if not (sample.is_id(at) and differs(sample.words[at]))]
    beside = max(0, len({*rest} & {*_varying(sample)}) - 1)
    for at, (fields, cells) in enumerate(((known.question, known.cells), (known.answer, known.answer_cells))):
        if parts[at]:
            parts[at] = _in_models_order(sample, parts[at], [one.name for one in fields])
        elif cells:
            fitting = [place for place in rest if sample.length(place, cells) == cells]
            own = _remembered(sample, fields) or (fitting if len(fitting) == 1 else rest * (len(rest) == cells))
            parts[at] = [place for place in own if place not in parts[1 - at]]
        elif not (own := [place for place in rest if holds_rows(sample, place, beside)] or rest):
            raise DataError(f"no column is left for the {('question', 'answer')[at]}")
        else:
            parts[at] = own
    return Choice(*parts)
