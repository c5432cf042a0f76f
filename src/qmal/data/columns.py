"""Sorts a sheet's columns into label, time, group, features and those set aside."""

import difflib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmal.data import cells
from qmal.data.catalog import NamedSet
from qmal.data.cells import Column
from qmal.data.dataset import TEST, TRAIN, UNUSED, Dataset, Division
from qmal.data.names import folded, match_columns, quoted
from qmal.data.roles import DATE, label_rank, reason_to_set_aside, says_first_seen
from qmal.data.sheet import Sheet
from qmal.data.tables import Table
from qmal.data.task import SPLIT_RULES, Task
from qmal.errors import QmalError
from qmal.threads import map_threads, spans

_EXTRACTED = ["path", "sha256", "status"]  # how the tables of `qmal extract` begin
_SIDES = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}


def sheet_to_dataset(
    sheet: Sheet, task: Task, features: Sequence[str] | None, labelled: bool, declared: NamedSet | None
) -> Dataset:
    """`features` are a trained model's columns. Without them, every column that has no other role is one."""
    trained = features is not None or bool(task.classes)
    columns = list(sheet)

    def named(option: str, name: str | None, required: bool = not trained) -> int | None:
        position = sheet.find([name])[0] if name else None
        if name and position is None and required:
            raise _no_such_column(sheet, option, name)
        return position

    used = [] if features is None else _model_columns(sheet, features)
    dropped = _listed(sheet, "--drop", (*task.drop, *(declared.drop if declared else ())), trained)
    kept = _listed(sheet, "--keep", task.keep, trained)
    split_column = None if task.split in SPLIT_RULES else task.split
    label = named("--label", task.label or (declared and declared.label), labelled)
    time, group, split = (
        named("--time", task.time),
        named("--group", task.group),
        named("--split", split_column, labelled),
    )
    if label is None:
        label = named("--label", task.label_column, required=False)
    if label is None and labelled:
        label = _find_label(sheet, task, ruled_out={*used, *dropped, *kept, time, group, split})
    y = cells.labels(columns[label]) if labelled and label is not None else None

    aside = {at: why for at, why in ((time, DATE), (group, "the group"), (split, "the split")) if at is not None}
    aside = {at: why for at, why in aside.items() if at not in kept} | dict.fromkeys(dropped, "--drop")
    others = [at for at in range(len(columns)) if at not in {label, *aside, *used}] if features is not None else None
    if features is None:
        guessed = {} if declared else _guess_roles(columns, y, skip={label, *aside, *kept})
        used = [at for at in range(len(columns)) if at != label and at not in aside and at not in guessed]
        _check_distinct(sheet, used)
    else:
        guessed = _guess_roles(columns, y, skip=set(range(len(columns))) - set(others or ())) if labelled else {}

    if trained:
        text = set(sheet.find(task.text_columns))
    else:
        text = {
            at for at in used if not cells.looks_numeric(columns[at]) or (at in kept and not _is_numbers(columns[at]))
        }
    names = tuple(sheet.names[at] for at in used) if features is None else tuple(features)
    data = Dataset(
        _feature_table([columns[at] for at in used], names, [at in text for at in used], trained),
        y,
        names,
        groups=None if group is None else cells.words(columns[group]).astype(str),
        task=replace(
            task,
            label_column=None if label is None else sheet.names[label],
            text_columns=tuple(name for name, at in zip(names, used, strict=True) if at in text),
        ),
        division=None if split is None or not labelled else _division(columns[split]),
    )
    if labelled and time is not None:
        data = replace(data, time=cells.dates(columns[time]))
    elif labelled:
        data = _with_found_time(data, [columns[at] for at, why in guessed.items() if why == DATE], trained)
    if trained:
        return data
    data = replace(data, set_aside=tuple((sheet.names[at], why) for at, why in sorted((aside | guessed).items())))
    return (
        data if declared else data.noting(*_column_notes(data, {sheet.names[at]: why for at, why in guessed.items()}))
    )


def _model_columns(sheet: Sheet, features: Sequence[str]) -> list[int]:
    sheet.find(features)  # Reports repeated names with their place.
    try:
        return match_columns(features, sheet.names).tolist()
    except QmalError as error:
        raise QmalError(f"{sheet.name}: {error}") from None


def _no_such_column(sheet: Sheet, option: str, name: str) -> QmalError:
    by_fold = {folded(title): title for title in sheet.names}
    close = difflib.get_close_matches(folded(name), by_fold, n=1)
    hint = f'Did you mean "{by_fold[close[0]]}"?' if close else f"Its columns are {quoted(sheet.names)}."
    rules = f" Besides a column it takes {', '.join(SPLIT_RULES[:-1])}." if option == "--split" else ""
    return QmalError(f'{sheet.name} has no column "{name}" for {option}.{rules} {hint}')


def _listed(sheet: Sheet, option: str, entries: Sequence[str], optional: bool) -> set[int]:
    """Find the columns of --drop or --keep. An entry is a name or, failing that, names between commas."""
    positions: dict[str, list[int]] = {}
    for position, title in enumerate(sheet.names):
        positions.setdefault(folded(title), []).append(position)
    found: set[int] = set()
    for entry in entries:
        for name in [entry] if folded(entry) in positions else filter(str.strip, entry.split(",")):
            alike = positions.get(folded(name), [])
            if not alike and not optional:
                raise _no_such_column(sheet, option, name)
            found.update([at for at in alike if sheet.names[at] == name.strip()] or alike)
    return found


def _find_label(sheet: Sheet, task: Task, ruled_out: set[int | None]) -> int:
    ranks = {at: label_rank(name) for at, name in enumerate(sheet.names) if at not in ruled_out}
    for rank in (1, 0, 2) if (task.top_classes or 0) > 2 else (0, 1, 2):
        found = [at for at in ranks if ranks[at] == rank]
        if len(found) > 1 or rank == 2:
            found = [at for at in found if _could_be_classes(sheet.column(at), in_words=rank == 2)] or found[
                : 2 * (rank < 2)
            ]
        if rank == 2:  # `type` may as well be the file's type, so its values must show that it is the label.
            found = [
                at for at in found if reason_to_set_aside(sheet.column(at), None) or "categ" in folded(sheet.names[at])
            ]
        if len(found) > 1:
            sheet.find([sheet.names[found[0]]])
            names = quoted(sheet.names[at] for at in found)
            raise QmalError(f"{sheet.name}: any of {names} could be the label. Pass --label with one of them.")
        if found:
            return found[0]
    raise QmalError(
        f"{sheet.name} has no column with a label's usual name, such as label or class. "
        f'Pass --label with its name: the first column is "{sheet.names[0][:80]}" and the last "{sheet.names[-1][:80]}".'
    )


def _could_be_classes(column: Column, in_words: bool) -> bool:
    if not cells.looks_numeric(column):
        return True
    return not in_words and all(cell.removesuffix(".0").lstrip("+-").isalnum() for cell in column.sample)


def _guess_roles(columns: list[Column], y: NDArray[Any] | None, skip: set[Any]) -> dict[int, str]:
    extracted = [folded(column.name) for column in columns[:3]] == _EXTRACTED
    found = {}
    for at, column in enumerate(columns):
        if at in skip:
            continue
        why = "about the file" if extracted and at < 3 else reason_to_set_aside(column, y)
        # The header's own timestamp is a feature of an executable, and no record of when it was seen.
        if why and not (extracted and "timestamp" in folded(column.name) and cells.looks_numeric(column)):
            found[at] = why
    return found


def _check_distinct(sheet: Sheet, used: list[int]) -> None:
    if not used:
        raise QmalError(f"{sheet.name} has no feature columns, only {quoted(sheet.names)}. Pass --keep to use one.")
    sheet.find([name for name, count in Counter(sheet.names[at] for at in used).items() if count > 1])


def _is_numbers(column: Column) -> bool:
    try:
        cells.numbers(column)
    except QmalError:
        return cells.is_number_type(column.array.type)
    return True


def _feature_table(columns: list[Column], names: Sequence[str], text: list[bool], trained: bool) -> Table:
    def read(position: int) -> NDArray[Any]:
        name = f'"{names[position]}"' if " " in names[position] else names[position]
        fix = "Correct the cell." if trained else f"Correct the cell or pass --drop {name}."
        return cells.words(columns[position]) if text[position] else cells.numbers(columns[position], fix)

    values = [read(position) for position in range(len(columns))]
    if any(text):
        import pandas as pd

        typed = [
            pd.array(v, dtype="str") if is_text else v.astype(np.float64)
            for v, is_text in zip(values, text, strict=True)
        ]
        return pd.DataFrame(dict(zip(names, typed, strict=True)))
    table = np.empty((len(values[0]), len(values)), _narrowest_type(values))

    def fill(rows: slice) -> None:
        table[rows] = np.array([column[rows] for column in values], table.dtype).T

    list(map_threads(fill, spans(len(table), 2048)))
    return table


def _narrowest_type(columns: list[NDArray[Any]]) -> type:
    """Return uint8 for flags, else float32 if that loses nothing, else float64."""
    rest = [column for column in columns if not ((column == 0) | (column == 1)).all()]
    with np.errstate(over="ignore"):
        exact = all(np.array_equal(column.astype(np.float32), column, equal_nan=True) for column in rest)
    return np.uint8 if not rest else np.float32 if exact else np.float64


def _division(column: Column) -> Division:
    words, positions = column.distinct
    parts = np.array([_SIDES.get(word.lower(), UNUSED) for word in words], np.int8)
    if TRAIN not in parts or TEST not in parts:
        raise QmalError(f'--split needs "train" and "test" in the column "{column.name}", which has {quoted(words)}.')
    return Division(parts[positions], f'by the column "{column.name}"')


def _with_found_time(data: Dataset, candidates: list[Column], trained: bool) -> Dataset:
    """Use the one column of dates, or the one that says when a file was first seen."""
    candidates = [column for column in candidates if says_first_seen(column.name)] or candidates
    if not candidates:
        return data
    by_time = data.task.split == "time" or data.task.train_until or data.task.test_until
    unneeded = not by_time and (trained or data.task.split or data.task.group)
    try:
        if len(candidates) > 1:
            names = quoted(column.name for column in candidates)
            raise QmalError(f"any of {names} could date the rows. Pass --time with one, or --split stratified.")
        time = cells.dates(candidates[0], ", or pass --split stratified")
    except QmalError:
        if unneeded:
            return data
        raise
    if np.isnat(time).mean() > 0.05 and not by_time:
        note = f'"{candidates[0].name}" is empty in {np.isnat(time).mean():.0%} of the rows. Pass --time to split by it anyway.'
        return data if unneeded else data.noting(note)
    return replace(data, time=time)


def _column_notes(data: Dataset, guessed: dict[str, str]) -> list[str]:
    notes = []
    if guessed:
        listed = ", ".join(f'"{name[:80]}" ({why})' for name, why in list(guessed.items())[:20])
        more = f" and {len(guessed) - 20:,} more" if len(guessed) > 20 else ""
        notes.append(f"Set aside the columns {listed}{more}. Pass --keep COLUMN to use one as a feature.")
    if data.task.text_columns:
        notes.append(f"Read as categories: {quoted(data.task.text_columns)}.")
    return notes
