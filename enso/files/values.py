"""Python and JSON values as sheets of records: lists, arrays, DataFrames, and the mappings that wrap them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from enso.files.cells import HIDDEN, holds
from enso.files.fields import Known
from enso.files.names import names_a_whole_row, words_in
from enso.files.structured import Broken

_SAMPLE = 200  # records
Record = tuple[int, Any]  # a line, and its fields or why it is `Broken`


class Sheet(NamedTuple):
    records: Iterator[Record]
    separator: str = " "
    names: Sequence[Any] | None = None  # where the format keeps them apart from the rows
    index_names: Collection[str] = ()  # the columns that pandas marked as its index
    padding: Collection[str] = ()  # tokens that stand for no cell
    has_items: bool = False  # as a list has: each record is meant as a row, and none is a title or a gap


def plain(value: Any) -> Any:
    """The value with lists in place of arrays and tensors, at any depth."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple) or set(map(type, value)) <= {str, int, float}:
        return value
    return tuple(map(plain, value)) if isinstance(value, tuple) else list(map(plain, value))


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _fields_of(value: Any, known: Known, splits_in_two: bool) -> Any:
    """The fields of a record that has no names. Nested lists are one grid, unless they are a question and an answer."""
    if not _is_list(value):
        return [value]
    if not holds(value, list | tuple):
        is_grid = known.cells and len(value) != known.cells and not (len(value) == 2 and isinstance(value, tuple))
        return [value] if is_grid and not splits_in_two and known.is_row(value, known.cells) else list(value)
    if len(value) != 2 or (known.is_row(value, known.cells) and not splits_in_two):
        return [value]
    is_grid = all(map(_is_list, value)) and len(value[0]) == len(value[1]) and not any(map(_is_list, chain(*value)))
    if is_grid and not (splits_in_two or known.needs_pairs or isinstance(value, tuple)):
        if known.cells:
            return list(value) if len(value[0]) == known.cells else [value]
        return Broken(
            "two lists could be a question and its answer, or a grid of two rows. For pairs, pass --question 1 "
            '--answer 2. Give a grid a name, as in {"grid": ...}'
        )
    return list(value)


def records_sheet(values: Iterable[Record], known: Known, splits_in_two: bool = False) -> Sheet:
    """Each value is a row: text, a list of fields, or a mapping from the columns' names."""
    rest = ((line, plain(value)) for line, value in values)
    head = list(islice(rest, _SAMPLE))
    keys = list(dict.fromkeys(key for _, value in head if isinstance(value, Mapping) for key in value))

    def fields(value: Any) -> Any:
        if isinstance(value, Broken):
            return value
        if not keys:
            return _fields_of(value, known, splits_in_two)
        if not isinstance(value, Mapping) or value.keys() - keys:
            return Broken("its keys differ from those of the first rows")
        return [plain(value[key]) if key in value else Broken(f"it has no {key!r}", is_missing=True) for key in keys]

    return Sheet(((line, fields(value)) for line, value in chain(head, rest)), names=keys or None, has_items=True)


def of_one_split(parts: Mapping[str, Any], split: str, notes: list[str]) -> Mapping[str, Any]:
    """Of parts whose names say `train` and `test`, as ARC's do, those of the `split`."""
    kept = {name: part for name, part in parts.items() if split in words_in(str(name))}
    if not kept or not any({"train", "test"} & {*words_in(str(name))} for name in parts.keys() - kept):
        return parts
    notes.append(f"Read {' and '.join(kept)} alone.")
    return kept


def _holds_records(value: Any) -> bool:
    items = list(value.values()) if isinstance(value, Mapping) else value if _is_list(value) else []
    return bool(items) and all(isinstance(one, Mapping) for one in items)


def _is_keyed_by_id(rows: Mapping[Any, Any], known: Known) -> bool:
    """Whether a mapping of mappings holds records, and not pandas' columns by their index."""
    inner = list(map(str, next(iter(rows.values()))))
    is_named = any(known.is_name(key) or key in known.names for key in inner)
    return is_named or (len(rows) > len(inner) and not all(map(str.isdecimal, inner)))


def _rows_in(rows: Mapping[Any, Any], known: Known) -> Sheet | Any:
    """The sheet of a mapping of columns, or the rows that any other mapping wraps or is."""
    if rows.keys() >= {"columns", "data"}:
        return Sheet(enumerate(rows["data"], 1), names=rows["columns"], has_items=True)
    if _holds_records(rows) and len(rows) > 1 and _is_keyed_by_id(rows, known):
        return list(rows.values())
    if len(wrapped := list(filter(_holds_records, rows.values()))) == 1:
        return list(wrapped[0].values()) if isinstance(wrapped[0], Mapping) else wrapped[0]
    columns = [list(one.values()) if isinstance(one, Mapping) else plain(one) for one in rows.values()]
    is_wide = len(rows) >= known.cells  # then a column of as many rows could pass for one row
    if not is_wide and any(_is_list(one) and known.is_row(one, known.cells) for one in map(plain, rows.values())):
        return [rows]
    if len(columns) == 1 and _is_list(columns[0]) and any(map(_is_list, columns[0][:1])):
        return columns[0] if not names_a_whole_row(str(*rows)) else [dict.fromkeys(rows, one) for one in columns[0]]
    if all(_is_list(one) and len(one) == len(columns[0]) for one in columns) and (
        len(columns) > 2
        or any(len(str(item)) > 1 and str(item) not in known.symbols for one in columns for item in one[:1])
    ):
        return Sheet(enumerate(map(list, zip(*columns, strict=True)), 1), names=list(rows), has_items=True)
    return [rows]


def value_sheet(rows: Any, known: Known, splits_in_two: bool = False) -> Sheet:
    """One row, or a list, array or DataFrame of rows, or a mapping that holds them.

    With `splits_in_two`, a record of two lists is a question and its answer.
    """
    if hasattr(rows, "itertuples"):
        records = (list(map(plain, row)) for row in rows.itertuples(index=False, name=None))
        return Sheet(enumerate(records, 1), names=list(rows.columns), has_items=True)
    if isinstance(rows, Mapping) and isinstance(rows := _rows_in(rows, known), Sheet):
        return rows
    items = plain(list(rows.tolist() if hasattr(rows, "tolist") else rows))
    if getattr(rows, "ndim", 0) > 2:
        return Sheet(((line, [item]) for line, item in enumerate(items, 1)), names=(), has_items=True)
    are_cells = not any(
        isinstance(one, Iterable) and not (isinstance(one, str) and (one.casefold() in known.symbols or one in HIDDEN))
        for one in items
    )
    is_grid = (
        1 < len(items) < known.cells and known.is_row(items, known.cells) and not known.is_row(items[0], known.cells)
    )
    is_one = (are_cells and any(one != "" for one in items)) or (are_cells and len(items) == known.cells) or is_grid
    return records_sheet(
        enumerate([items] if items and is_one and known.cells != 1 else items, 1), known, splits_in_two
    )
