"""Finds the data files under a path, reads each by its format, and joins them."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qmal import progress
from qmal.data.column_names import match_columns
from qmal.data.dataset import TEST, TRAIN, Dataset, Division
from qmal.data.formats.ember_vectors import read_vectors
from qmal.data.formats.npz import read_npz
from qmal.data.formats.source import Source, check_archive
from qmal.data.named.catalog import NamedSet
from qmal.data.tables import stack_rows, take_columns
from qmal.data.task import SPLIT_RULES, Task
from qmal.errors import QmalError
from qmal.threads import map_threads

_SVMLIGHT = (".svm", ".svmlight", ".libsvm")
_ARRAYS = (".npz", ".dat", ".jsonl", *_SVMLIGHT)
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SHEETS = (".csv", ".tsv", ".parquet", ".pq", ".arff", *_WORKBOOKS)
_FORMATS = f"Data files end in {', '.join(_SHEETS + _ARRAYS)}. For executables, use `qmal extract` or `qmal scan`."
_SVMLIGHT_LINE = re.compile(rb"(#.*\n)*[-+\d.]+ +(qid:\d+ +)?\d+:[-+\d.]")


def find_sources(path: Path) -> list[Source]:
    """List a file, or the data files in a folder or zip archive, in the order of their names."""
    if path.is_dir():
        found = [Source(file, folder=path) for file in path.rglob("*") if file.is_file()]
    elif path.suffix.lower() == ".zip":
        with Source(path).reporting_damage("zip"), zipfile.ZipFile(path) as archive:
            check_archive(path, archive)
            found = [Source(path, member.filename) for member in archive.infolist() if not member.is_dir()]
    elif path.is_file():
        return [Source(path)]
    else:
        raise QmalError(f"{path} is a pipe or a device. Save it to a file first.")
    # Hidden files, macOS's resource forks and Excel's lock files.
    found = [source for source in found if not re.search(r"(^|/)(\.|__MACOSX|~\$)", source.short_name)]
    sources = [s for s in found if s.suffix in _ARRAYS + _SHEETS and not _is_dat_labels(s)]
    sources += [inner for s in found if s.suffix == ".zip" and not s.member for inner in find_sources(s.path)]
    if vectors := [source for source in sources if source.suffix == ".dat"]:
        sources = vectors  # EMBER's tools write them beside the records that they were made from.
    if not (sources := sources or (found if len(found) == 1 else [])):
        raise QmalError(f"{path} holds no data files. {_FORMATS}")
    return in_order(sources)


def in_order(sources: Sequence[Source]) -> list[Source]:
    """Sort by name, but with part_2 before part_10."""
    return sorted(sources, key=lambda s: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(s)))


def read_sources(
    sources: Sequence[Source],
    name: str,
    task: Task,
    *,
    features: Sequence[str] | None,
    labelled: bool,
    declared: NamedSet | None = None,
    parts: Sequence[int | None] | None = None,
) -> Dataset:
    """Return all rows, with the labels as they were written.

    `features` are a trained model's columns. `parts` gives each file's side, where its name does not.
    """
    kinds = {source.suffix if _is_array(source) else "tables" for source in sources}
    if len(kinds) > 1:
        raise QmalError(f"{name} mixes {' and '.join(sorted(kinds))}. Name one file.")
    with progress.task(f"Reading {name}", len(sources)) as advance:
        if kinds != {"tables"}:
            pieces = []
            for piece in _read_arrays(sources, task, features, labelled):
                pieces.append(piece)
                advance(1)
            sizes = [len(piece) for piece in pieces]
            data = _join_arrays(pieces, sources, task)
        else:
            from qmal.data.sheets.sheet import join_sheets, labelled_by_file_name, with_label_file, without_legends
            from qmal.data.sheets.to_dataset import sheet_to_dataset

            sheets = without_legends(with_label_file({source: _read_sheet(source, task) for source in sources}))
            sources, sizes = list(sheets), [len(sheet) for sheet in sheets.values()]
            if labelled and not task.label:
                sheets = labelled_by_file_name(sheets)
            sheet = join_sheets(list(sheets.values()), name)
            data = sheet_to_dataset(sheet, task, features, labelled, declared)
    data = replace(data, name=name)
    periods = [source.period for source in sources]
    if parts is None and {source.part for source in sources} == {TRAIN, TEST}:
        parts = [source.part for source in sources]
    if data.time is None and None not in periods and any(source.folder for source in sources):
        data = replace(data, time=np.repeat(np.array(periods), sizes))
    if parts and task.split in (None, *SPLIT_RULES):
        division = Division(np.repeat(np.array(parts, np.int8), sizes), "the training files against the test files")
        data = replace(data, division=division)
    return data if features is None else with_features(data, features)


def with_features(data: Dataset, features: Sequence[str]) -> Dataset:
    """Put the columns in a trained model's order. Those without names go by position."""
    if data.feature_names is None:
        if data.X.shape[1] != len(features):
            raise QmalError(f"{data.name} has {data.X.shape[1]:,} features, but training had {len(features):,}.")
        return data
    try:
        columns = match_columns(features, data.feature_names)
    except QmalError as error:
        raise QmalError(f"{data.name}: {error}") from None
    return replace(data, X=take_columns(data.X, columns), feature_names=tuple(features))


def _is_dat_labels(source: Source) -> bool:
    return source.suffix == ".dat" and source.path.name.lower().startswith("y_")


def _is_array(source: Source) -> bool:
    if source.suffix in _ARRAYS + _SHEETS:
        return source.suffix in _ARRAYS
    with source.open() as file:
        start = file.read(4096)
    if source.suffix == ".json" or (b"\0" in start and source.suffix != ".txt"):
        raise QmalError(f"{source} is in no format that qmal reads as data. {_FORMATS}")
    return bool(_SVMLIGHT_LINE.match(start))


def _read_arrays(
    sources: Sequence[Source], task: Task, features: Sequence[str] | None, labelled: bool
) -> Iterable[Dataset]:
    suffix = sources[0].suffix
    if suffix == ".npz":
        return map_threads(lambda source: read_npz(source, task, labelled=labelled), sources)
    if suffix == ".jsonl":
        from qmal.data.formats.ember_records import read_records

        return (read_records(source, task, labelled=labelled) for source in sources)
    if (task.label or task.time or task.group) and not task.classes:
        raise QmalError(f"--label, --time and --group need named columns, and {sources[0]} has none.")
    if suffix == ".dat":
        return (read_vectors(source, labelled=labelled) for source in sources)
    from qmal.data.formats.svmlight import read_svmlight

    return read_svmlight(sources, features)


def _read_sheet(source: Source, task: Task) -> Any:
    from qmal.data.formats import arff, delimited, typed

    if source.suffix in (".parquet", ".pq"):
        return typed.read_parquet(source)
    if source.suffix in _WORKBOOKS:
        return typed.read_workbook(source)
    return (arff.read_arff if source.suffix == ".arff" else delimited.read_delimited)(source, task)


def _join_arrays(pieces: list[Dataset], sources: Sequence[Source], task: Task) -> Dataset:
    first = pieces[0]
    if first.feature_names:
        pieces = [
            with_features(replace(p, name=str(s)), first.feature_names) for p, s in zip(pieces, sources, strict=True)
        ]
    for piece, source in zip(pieces, sources, strict=True):
        if piece.X.shape[1] != first.X.shape[1]:
            raise QmalError(f"{source} has {piece.X.shape[1]:,} features, but {sources[0]} has {first.X.shape[1]:,}.")

    def joined(columns: list[Any]) -> Any:
        return None if any(column is None for column in columns) else np.concatenate(columns)

    parts = joined([piece.division and piece.division.parts for piece in pieces])
    return Dataset(
        stack_rows([piece.X for piece in pieces]),
        joined([piece.y for piece in pieces]),
        first.feature_names,
        joined([piece.time for piece in pieces]),
        joined([piece.groups for piece in pieces]),
        task=task if first.task.benign is None else replace(task, benign=first.task.benign),
        division=None if parts is None else Division(parts, "X_train against X_test"),
    )
