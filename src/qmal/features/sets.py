"""The feature sets, and how to tell from a model's column names which one it was trained on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qmal.checks import one_of
from qmal.errors import QmalError
from qmal.features.extractors import clamp, opcodes, strings, structure
from qmal.features.extractors.extractor import Extractor
from qmal.features.image import Image
from qmal.features.kinds import KINDS, kind_column

VERSION = 1
"""Raise this whenever a `pe` column comes to mean something else. Every column's name carries it."""

# Rounded values survive a CSV file exactly, and hide the last bit in which two maths libraries may differ.
_DECIMALS = 6


@dataclass(frozen=True)
class FeatureSet:
    name: str
    prefix: str
    extractors: tuple[Extractor, ...]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.prefix + column for extractor in self.extractors for column in extractor.columns)

    def row(self, image: Image) -> NDArray[np.float64]:
        """Return one value for each of `columns`."""
        parts = [np.asarray(extractor.compute(image), np.float64) for extractor in self.extractors]
        return np.concatenate(parts).round(_DECIMALS)

    def positions(self, names: Sequence[str]) -> list[int]:
        """Return where each of a model's columns is in a row."""
        position = {column: index for index, column in enumerate(self.columns)}
        return [position[name] for name in names]


PE = FeatureSet(
    "pe",
    f"pe{VERSION}_",
    (
        structure.kind,
        structure.headers,
        structure.directory_sizes,
        structure.sections,
        structure.regions,
        structure.imports,
        structure.exports,
        structure.resources,
        structure.signature,
        strings.strings,
        opcodes.opcodes,
    ),
)
CLAMP = FeatureSet("clamp", "", (clamp.file_header, clamp.optional_header, clamp.contents, clamp.version_resource))


def feature_set(name: str) -> FeatureSet:
    sets = {candidate.name: candidate for candidate in (PE, CLAMP)}
    return sets[one_of("features", name, sets)]


def feature_set_of(names: Sequence[str]) -> FeatureSet:
    """Return the set that computes every one of a model's columns, or raise an error that says what to do."""
    versions = {int(match[1]) for name in names if (match := re.match(r"pe(\d+)_", name))}
    if other := versions - {VERSION}:
        raise QmalError(
            f"the model was trained on version {min(other)} of the features, and this qmal computes version "
            f"{VERSION}. Run `qmal extract` and `qmal train` again."
        )
    closest = PE if versions else CLAMP
    known = set(closest.columns)
    missing = [name for name in names if name not in known]
    if closest is CLAMP and missing and all(name.startswith(clamp.UNCOMPUTABLE) for name in missing):
        raise QmalError(
            "the model needs ClaMP's packer columns, which cannot be computed from a file. Train one without "
            "them: `qmal train clamp-scan`, or on your own table with --drop packer --drop packer_type."
        )
    if missing or not len(names):
        why = f"qmal does not compute its column {missing[0]!r}" if missing else "its columns have no names"
        raise QmalError(f"the model cannot scan files: {why}. Train one on a table from `qmal extract`.")
    if closest is CLAMP and clamp.REDEFINED.intersection(names) and not any("char" in name for name in names):
        raise QmalError(
            "the model's columns could be ClaMP Raw's, which qmal does not compute. Use `qmal train "
            "clamp-scan`, with its FH_char columns."
        )
    return closest


def kinds_seen(names: Sequence[str], minima: ArrayLike, maxima: ArrayLike) -> frozenset[str]:
    """Return the kinds of file that a model may have met, given its columns' ranges over the training rows.

    A kind whose column was dropped counts as seen, unless every training row was of one other kind.
    """
    if feature_set_of(names) is CLAMP:
        return frozenset(("x86", "x86 .NET"))  # ClaMP has no column for the kind, and only 32-bit files.
    ranges = dict(zip(names, zip(np.asarray(minima), np.asarray(maxima), strict=True), strict=True))
    flags = {kind: ranges.get(PE.prefix + kind_column(kind), (0, 1)) for kind in KINDS}
    always = frozenset(kind for kind, (low, _) in flags.items() if low > 0)
    return always or frozenset(kind for kind, (_, high) in flags.items() if high > 0)
