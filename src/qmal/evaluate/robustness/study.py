"""Chooses the rows, runs the curves and scores them."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from qmal.data import Dataset, read_scoring, row_hashes
from qmal.data.labels import benign_class
from qmal.errors import QmalError, UsageError
from qmal.evaluate.metrics import Predictions, measure
from qmal.evaluate.robustness.features import Outcomes, alter_features
from qmal.evaluate.robustness.hardware import Device
from qmal.evaluate.robustness.options import HARDWARE_OPTIONS, Options
from qmal.evaluate.robustness.records import Curve, Kind, Point, Robustness, Setting
from qmal.files import StrPath
from qmal.models.blas import serial_blas
from qmal.models.classifier import Classifier
from qmal.models.export import circuit_parts
from qmal.models.file import load
from qmal.models.gradients import Codes, gradient_of
from qmal.models.inputs import as_table, check_length
from qmal.models.presets import nearest_preset
from qmal.models.reach import Scales
from qmal.threads import map_threads

_RESAMPLES = 400
_WITH_INTERVALS = "accuracy", "precision", "recall", "f1", "fpr", "fnr"


def robustness(model: Classifier | StrPath, data: Any, y: Any = None, **options: Any) -> Robustness:
    """Score a fitted model under random noise, worst-case changes and, for a circuit, hardware noise.

    `data` is a path, a data set's name, the result of `read_data`, or a table with its labels `y`. Rows that the
    model was trained on are left out. docs/robustness.md describes the options.
    """
    study = Study(load(model) if isinstance(model, str | os.PathLike) else model, **options)
    return study.run(_as_dataset(study.model, data, y))


class Study:
    """A model and options that are known to suit each other."""

    def __init__(self, model: Classifier, **given: Any) -> None:
        if not isinstance(model, Classifier):
            raise UsageError(f"model must be one of qmal's estimators or a model file, got a {type(model).__name__}.")
        check_is_fitted(model)
        self.model, self.options = model, Options.checked(given)
        self.device: Device | None = None
        self.notes: list[str] = []
        if "hardware" in self.options.parts:
            try:
                self.device = Device(model, self.options)
            except QmalError as error:
                if "parts" in given or HARDWARE_OPTIONS & given.keys():
                    raise
                self._do_without(error)

    def _do_without(self, error: QmalError) -> None:
        """Hardware noise was not asked for by name, so measure as much of it as the model allows."""
        try:
            circuit_parts(self.model, "hardware noise")
        except UsageError:
            return
        self.device = Device(self.model, replace(self.options, gate_errors=()))
        self.notes.append(f"Gate errors are left out: {error}")

    def run(self, data: Dataset) -> Robustness:
        model, options, notes = self.model, self.options, [*data.notes, *self.model.notes_, *self.notes]
        codes, seen = _codes(model, data), model.seen(data.X)
        chosen = np.flatnonzero(~seen | seen.all())
        if len(chosen) > options.max_rows:
            notes.append(f"A random {options.max_rows:,} of {len(chosen):,} rows were scored. max_rows raises that.")
            chosen = np.sort(np.random.default_rng(0).choice(chosen, options.max_rows, replace=False))
        table, codes = model.columns_.select(as_table(data.take(chosen).X)), codes[chosen]
        rows, outcomes, assumptions = model.columns_.rows(table), Outcomes(), list[str]()
        with serial_blas:
            if {"random", "worst-case"} & {*options.parts}:
                scales = Scales.of(rows, model.columns_)
                outcomes |= alter_features(model, rows, codes, scales, options)
                assumptions += self._assumptions(scales, outcomes)
            if self.device:
                outcomes |= self.device.run(rows)
        benign = benign_class(model.stored_task())
        labels = model.classes_.tolist()
        scorer = _Scorer(codes, labels.index(benign) if benign in labels else None, row_hashes(table))
        outcomes["clean", None] = model.predict_proba(table).argmax(axis=1)
        points = dict(zip(outcomes, map_threads(scorer.point, list(outcomes.items())), strict=True))
        curves = [
            Curve(name=name, kind=kind, setting=setting, description=description, points=own)
            for name, kind, setting, description in self._curves()
            if kind in options.parts and (own := tuple(point for key, point in points.items() if key[0] == name))
        ]
        return Robustness(
            model=nearest_preset(model)[0],
            data=data.name,
            synthetic=data.synthetic or model.synthetic_,
            seed=options.seed,
            n_test_rows=len(data),
            n_seen_rows=int(seen.sum()),
            n_scored_rows=len(chosen),
            classes=labels,
            benign=benign,
            clean=points["clean", None],
            curves=tuple(curves),
            assumptions=tuple(assumptions),
            notes=tuple(notes),
        )

    def _curves(self) -> Iterator[tuple[str, Kind, str, str]]:
        options = self.options
        source = "the model's gradient" if gradient_of(self.model.predictor_) else "a surrogate's gradient"
        unbounded = f"A whole number is added to every cell of {options.share:.0%} of the rows, whatever its range"
        yield "integer", "random", "bounds", unbounded
        yield "relative", "random", "strength", "Every row gets a random change of those that the strength allows"
        yield "fgsm", "worst-case", "strength", f"One step along {source}"
        yield "pgd", "worst-case", "strength", f"{options.steps:,} steps along {source}"
        yield "worst", "worst-case", "strength", "The most harmful change that any search found for each row"
        if self.device:
            n_cnots = self.device.circuit.n_two_qubit_gates
            after = f"after each of {n_cnots:,} CNOTs, and {options.one_qubit:g} times as much after one-qubit gates"
            yield "gates", "hardware", "rate", f"Depolarizing noise on both wires {after}"
            yield "readout", "hardware", "rate", "Each measured bit may flip"
            yield "shots", "hardware", "shots", "Finite shots of a perfect device, drawn for each wire apart"
            yield "device", "hardware", "shots", f"All at once: {options.noise}"

    def _assumptions(self, scales: Scales, outcomes: Outcomes) -> Iterator[str]:
        options = self.options
        verb = "grow" if options.add_only else "move"
        counts = ", ".join(f"{scales.n_single_steps(strength):,}" for strength in options.strengths)
        yield (
            f"A cell may {verb} by the strength times its column's spread, within the training range. Whole numbers "
            "stay whole, flags stay flags and text stays as it is."
        )
        if scales.step.any():
            yield (
                f"Where that is less than one step, a row may still take one step in a few of the "
                f"{np.count_nonzero(scales.step):,} flags and whole-number columns: by strength, {counts}."
            )
        if "worst-case" not in options.parts:
            return
        if gradient_of(self.model.predictor_):
            knows = "the whole model, preprocessing included"
        elif any(name == "pgd" for name, _ in outcomes):
            knows = "an MLP trained on the model's answers, since the model has no gradient to follow"
        else:
            knows = "no gradient, since the model gave one answer throughout"
        yield (
            f"The attacker alters benign and malicious rows alike, and has each row's class, {knows}, and the model's "
            f"scores for {options.queries:,} more tries at each row and strength."
        )
        yield "A better search could do more harm. An altered row need not belong to any working program."


class _Scorer:
    """Scores predictions of the same rows, and of the same resamples of them."""

    def __init__(self, truth: Codes, benign: int | None, hashes: NDArray[np.uint64]) -> None:
        self.truth, self.benign = truth, benign
        distinct, groups = np.unique(hashes, return_inverse=True)
        draws = np.random.default_rng(0).multinomial(len(distinct), [1 / len(distinct)] * len(distinct), _RESAMPLES)
        self.resamples = [np.arange(len(truth), dtype=np.int32).repeat(counts[groups]) for counts in draws]

    def point(self, outcome: tuple[tuple[str, Setting], Codes]) -> Point:
        (_, setting), predicted = outcome
        whole, *resampled = (
            measure(self.truth[rows], Predictions(predicted[rows], np.empty(0), None), self.benign)
            for rows in [np.arange(len(predicted)), *self.resamples]
        )
        intervals = {
            name: np.quantile(values, [0.025, 0.975]).tolist()
            for name in _WITH_INTERVALS
            if (values := [value for metrics in resampled if (value := getattr(metrics, name)) is not None])
        }
        return Point(setting=setting, metrics=whole, intervals=intervals)


def _as_dataset(model: Classifier, data: Any, y: Any) -> Dataset:
    has_labels = isinstance(data, str | os.PathLike | Dataset)
    if has_labels != (y is None):
        raise UsageError("y must be given with a table, and not with a path or the result of read_data.")
    if isinstance(data, str | os.PathLike):
        return read_scoring(data, model.stored_task(), feature_names=model.columns_.names, labelled=True)
    if isinstance(data, Dataset):
        return data
    table = as_table(data)
    check_length("y", y, table.shape[0])
    return Dataset(table, np.asarray(y))


def _codes(model: Classifier, data: Dataset) -> Codes:
    positions = {label: code for code, label in enumerate(model.classes_.tolist())}
    try:
        return np.array([positions[label] for label in data.y.tolist()])
    except KeyError as error:
        raise QmalError(f"the label {error} is none of the model's classes. Leave those rows out.") from None
