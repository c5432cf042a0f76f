"""Intervals that cover both the test rows and the seeds. docs/verdict.md explains the method."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import betaincinv, chdtri, stdtrit

from qmal.evaluate.metrics import averages
from qmal.threads import spans

ERROR_RATE = 0.05
_RESAMPLES = 1000
_UPPER_BOUND = 0.85
_CELLS_AT_ONCE = 1 << 22

Codes = NDArray[np.integer[Any]]


def units_of(hashes: NDArray[np.uint64], groups: NDArray[Any] | None) -> Codes:
    """Number the rows so that equal ones, and those of one group, share a number."""
    units = np.unique(hashes, return_inverse=True)[1]
    if groups is None:
        return units
    names, members = np.unique(groups.astype(str), return_inverse=True)
    grouped = ~np.isin(names, ["", "nan", "None", "<NA>"])[members]
    links = np.ones(grouped.sum()), (units[grouped], len(units) + members[grouped])
    components = connected_components(sparse.coo_array(links, (2 * len(units),) * 2), directed=False)[1]
    return np.unique(components[units], return_inverse=True)[1]


class Resampled:
    """Several models' calls on the same rows, each of shape (n_seeds, n_rows), counted over the same resamples."""

    def __init__(self, truth: Codes, units: Codes, calls: Mapping[str, Codes]) -> None:
        self.n_units = int(units.max()) + 1
        n_classes = 1 + int(max(truth.max(), *(called.max() for called in calls.values())))

        def tally(codes: Codes, counted: Any) -> sparse.csr_array:
            """Count each class in each unit, as a mean over the seeds."""
            cells = codes.ravel(), np.tile(units, len(codes))
            values = np.broadcast_to(counted, codes.shape).ravel() / len(codes)
            return sparse.csr_array((values, cells), (n_classes, self.n_units))

        tallies = [tally(truth[None], 1)]
        tallies += [tally(called, counted) for called in calls.values() for counted in (called == truth, 1)]
        stacked, random = sparse.vstack(tallies, "csr"), np.random.default_rng(0)
        drawn, halves = [], []
        for span in spans(_RESAMPLES, max(1, _CELLS_AT_ONCE // self.n_units)):
            picks = random.integers(self.n_units, size=(span.stop - span.start, self.n_units))
            drawn.append(stacked @ np.column_stack([np.bincount(row, minlength=self.n_units) for row in picks]))
            halves.append(stacked @ random.integers(2, size=picks.shape[::-1], dtype=np.int8))
        # Each has the axes (tally, resample, class).
        self._whole, self._drawn, self._halves = (
            np.hstack(parts).reshape(len(tallies), n_classes, -1).transpose(0, 2, 1)
            for parts in ([stacked.sum(axis=1)[:, None]], drawn, halves)
        )
        # A mean over the classes is as sure as one share of this many units, which are few if a class is rare.
        class_units = np.diff(tallies[0].indptr)
        self._n_macro_units = np.count_nonzero(class_units) ** 2 / np.sum(1 / class_units[class_units > 0])
        self._own = {name: slice(1 + 2 * number, 3 + 2 * number) for number, name in enumerate(calls)}
        self._seeds = {
            name: averages(_counts(called, called == truth, n_classes), self._whole[0], _counts(called, 1, n_classes))
            for name, called in calls.items()
        }

    def intervals(self, name: str) -> dict[str, tuple[float, float]]:
        """Return a 95% interval for each of one model's averages."""
        found = {}
        for metric, resampled in self._scores(self._drawn[self._own[name]], self._drawn).items():
            seeds = self._seeds[name][metric]
            reach = half_width(resampled.var(), self.n_units, [seeds], ERROR_RATE)
            # Resampling misses the errors that these rows happen to lack, which matters near 0 and 1.
            reach = max(reach, exact_interval(0, self.n_units if metric == "accuracy" else self._n_macro_units)[1])
            low, high = exact_interval(mean := float(seeds.mean()), self.n_units)
            found[metric] = max(0.0, min(low, mean - reach)), min(1.0, max(high, mean + reach))
        return found

    def difference(self, name: str, other: str, n_comparisons: int) -> tuple[float, float]:
        """Return one model's F1 less another's, and how far its interval reaches to either side."""
        ours, theirs = self._own[name], self._own[other]

        def variance(first: NDArray[Any], second: NDArray[Any], rows: NDArray[Any]) -> float:
            return float(np.var(self._scores(first, rows)["f1"] - self._scores(second, rows)["f1"]))

        resampled = variance(self._drawn[ours], self._drawn[theirs], self._drawn)
        # Resampling sees no variance in a class of one or two rows. Swapping the models' calls on half the units does.
        moved = self._halves[theirs] - self._halves[ours]
        swapped = variance(self._whole[ours] + moved, self._whole[theirs] - moved, self._whole)
        seeds = [self._seeds[name]["f1"], self._seeds[other]["f1"]]
        reach = half_width(max(resampled, swapped), self.n_units, seeds, ERROR_RATE / n_comparisons)
        return float(seeds[0].mean() - seeds[1].mean()), reach

    @staticmethod
    def _scores(own: NDArray[Any], rows: NDArray[Any]) -> dict[str, Any]:
        hits, n_called = own.round(6)  # A count that cancels must be exactly 0, or its class would count as called.
        return averages(hits, rows[0], n_called)


def half_width(row_variance: float, n_units: int, seeds: list[NDArray[Any]], error_rate: float) -> float:
    """Add the variances, and take Student's t at Welch and Satterthwaite's degrees of freedom."""
    if n_units < 2:
        return 1.0
    # Rows that all agree do not show that the next one would, so count on at least one that differs.
    parts = [(max(row_variance, n_units**-2) * n_units / (n_units - 1), n_units - 1)]
    parts += [(scores.var(ddof=1) / len(scores), len(scores) - 1) for scores in seeds if len(scores) > 1]
    variances, degrees = np.array(parts).T
    # A few seeds that agree by chance would hide their few degrees of freedom, so weigh each part by an upper bound.
    bounds = variances * degrees / chdtri(degrees, _UPPER_BOUND)
    freedom = bounds.sum() ** 2 / (bounds**2 / degrees).sum()
    return float(stdtrit(freedom, 1 - error_rate / 2) * np.sqrt(variances.sum()))


def exact_interval(share: float, n_units: float) -> tuple[float, float]:
    """Return Clopper and Pearson's 95% interval for a share of independent units."""
    hits, misses = share * n_units, (1 - share) * n_units
    low = betaincinv(hits, misses + 1, ERROR_RATE / 2) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - ERROR_RATE / 2) if misses > 0 else 1
    return float(low), float(high)


def _counts(calls: Codes, counted: Any, n_classes: int) -> NDArray[Any]:
    weights = np.broadcast_to(counted, calls.shape)
    return np.array([np.bincount(row, own, n_classes) for row, own in zip(calls, weights, strict=True)])
