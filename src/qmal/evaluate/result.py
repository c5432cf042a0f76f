"""The typed document that every comparison and evaluation ends in."""

import statistics
from typing import Literal

from pydantic import BaseModel, ConfigDict, computed_field

from qmal.data.task import Label


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Metrics(Record):
    """Shares from 0 to 1. One that the rows cannot give, such as a false-alarm rate without benign rows, is None."""

    accuracy: float
    precision: float
    """Like recall, F1 and ROC-AUC, the plain mean over the classes."""
    recall: float
    f1: float
    fpr: float | None
    """The share of benign rows that were called anything else."""
    fnr: float | None
    """The share of other rows that were called benign."""
    roc_auc: float | None


class Run(Record):
    seed: int | None
    fit_seconds: float | None
    metrics: Metrics
    unseen: Metrics | None
    """The metrics of the test rows that equal no training row, if there are any."""


class Spread(Record):
    mean: float
    std: float | None
    """The sample standard deviation over the seeds, if there are several."""

    @classmethod
    def of(cls, values: list[float | None]) -> "Spread | None":
        known = [value for value in values if value is not None]
        if not known:
            return None
        return cls(mean=statistics.fmean(known), std=statistics.stdev(known) if len(known) > 1 else None)


class ModelResult(Record):
    name: str
    runs: tuple[Run, ...]
    notes: tuple[str, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> dict[str, Spread | None]:
        """Each metric and the time to fit, over the seeds."""
        fit_seconds = Spread.of([run.fit_seconds for run in self.runs])
        return _over_seeds([run.metrics for run in self.runs]) | {"fit_seconds": fit_seconds}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def unseen_summary(self) -> dict[str, Spread | None]:
        return _over_seeds([run.unseen for run in self.runs if run.unseen])


class Result(Record):
    format: Literal["qmal-result"] = "qmal-result"
    version: Literal[1] = 1
    data: str
    synthetic: bool
    split: str | None
    n_training_rows: int
    n_test_rows: int
    n_seen_rows: int
    """How many test rows equal a training row."""
    classes: tuple[Label, ...]
    benign: Label | None
    fpr_target: float | None = None
    threshold: float | None = None
    models: tuple[ModelResult, ...]
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> ModelResult:
        return {model.name: model for model in self.models}[name]


def _over_seeds(runs: list[Metrics]) -> dict[str, Spread | None]:
    return {name: Spread.of([getattr(run, name) for run in runs]) for name in Metrics.model_fields}
