"""Support vector machines on any kernel: one machine for two classes, else one for each class against the rest.

The Gram matrix is built by BLAS and shared by all the machines, and by all the bags.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from qmal.models.baselines.folds import draw_bags, make_folds
from qmal.models.baselines.matrix import distinct_rows
from qmal.models.baselines.scores import for_each_class
from qmal.models.classifier import Job
from qmal.models.examples import Examples
from qmal.threads import map_threads, spans

Floats = NDArray[np.float64]
Kernel = Callable[[Any, Any], Floats]
"""Gives the similarity of each row of one table to each row of another."""

SOLVERS = ("smo", "least-squares")
MAX_ROWS = 8000
"""The default size of a Gram matrix, which then takes 512 MB."""

_MAX_ITERATIONS = 300_000
_MAX_ROUNDS = 4
# Rounds end when the rows outside that break the margin are this share of the support vectors.
_SETTLED = 0.01
_SCALE_ROWS = 3000
_PANEL, _BLOCK = 256, 1024


class Expansion(NamedTuple):
    """The scores `kernel(x, rows) @ coefficients + bias`, a column for each class."""

    rows: NDArray[np.intp]
    coefficients: Floats
    bias: Floats
    converged: bool = True


@dataclass(frozen=True)
class Solver:
    C: float
    n_classes: int
    method: str = "smo"

    def signs(self, codes: NDArray[np.int64]) -> Floats:
        """Return +1 or -1 for each row and machine."""
        return 2.0 * (codes[:, None] == np.arange(int(self.n_classes == 2), self.n_classes)) - 1

    def solve(self, gram: Floats, codes: NDArray[np.int64], weights: Floats) -> Expansion:
        """Fit the rows whose weight is not zero. A machine whose rows are all on one side always answers that side."""
        rows = np.flatnonzero(weights)
        gram = gram if len(rows) == len(gram) else gram[np.ix_(rows, rows)]
        fit = _smo if self.method == "smo" else _least_squares
        coefficients, bias, converged = fit(
            np.asarray(gram, np.float64), self.signs(codes[rows]), self.C * weights[rows]
        )
        coefficients, bias = (for_each_class(array, self.n_classes) for array in (coefficients, bias))
        return Expansion(rows, coefficients, bias, converged)

    def held_out_scores(self, gram: Floats, examples: Examples, weights: Floats, n_folds: int = 3) -> Floats:
        """Score each row with machines that were fitted without it, its equals and its group."""
        scores = np.zeros((len(examples), self.n_classes))
        for rows, held in make_folds(examples.hashes, examples.codes, n_folds, examples.groups):
            kept = np.zeros_like(weights)
            kept[rows] = weights[rows]
            fitted = self.solve(gram, examples.codes, kept)
            used = fitted.coefficients.any(axis=1)
            scores[held] = gram[np.ix_(held, fitted.rows[used])] @ fitted.coefficients[used] + fitted.bias
        return scores


@dataclass(frozen=True)
class _Problem:
    """The distinct training rows. `features` gives the kernel's table for some of their positions."""

    features: Callable[[NDArray[np.intp]], Any]
    kernel: Kernel
    solver: Solver
    codes: NDArray[np.int64]
    weights: Floats

    def sample_weights(self, sample: NDArray[np.intp]) -> Floats:
        """Return weights for `sample` under which the classes have the shares that they have in all the rows."""
        codes, weights = self.codes[sample], self.weights[sample]
        factors = np.bincount(self.codes, self.weights)[codes] / np.bincount(codes, weights)[codes]
        return weights * factors * weights.sum() / self.weights.sum()

    def fit(self, rows: NDArray[np.intp], weights: Floats, bags: Iterable[Any] = (1,)) -> Expansion:
        gram = gram_matrix(self.kernel, self.features(rows))
        return _mean([self.solver.solve(gram, self.codes[rows], weights * bag) for bag in bags], rows)

    def judge(self, fitted: Expansion) -> tuple[float, Floats]:
        """Return the weight of all the rows that `fitted` gets wrong, and each row's worst margin."""
        rows, support = np.arange(len(self.codes)), self.features(fitted.rows)
        blocks = map_threads(
            lambda span: expand(self.kernel, self.features(rows[span]), support, fitted.coefficients),
            spans(len(rows), _BLOCK),
        )
        scores = np.concatenate(list(blocks)) + fitted.bias
        margins = scores[:, self.solver.n_classes == 2 :] * self.solver.signs(self.codes)
        return float(self.weights @ (scores.argmax(axis=1) != self.codes)), margins.min(axis=1)

    def rounds(self, rows: NDArray[np.intp]) -> Iterator[tuple[float, NDArray[np.intp], Floats, Expansion]]:
        """Fit the sample `rows`, then again on the support vectors so far and the rows with the worst margins.

        Only support vectors shape a machine, so this nears the full solution if they fit into as many rows. If
        they do not, a round can be far worse than the sample was, which its error shows.
        """
        weights, support = self.sample_weights(rows), np.empty(0, np.intp)
        for _ in range(_MAX_ROUNDS):
            fitted = self.fit(rows, weights)
            error, margins = self.judge(fitted)
            yield error, rows, weights, fitted
            support = np.union1d(support, fitted.rows)
            if len(support) >= len(rows) or np.sum(np.delete(margins, rows) < 1) <= _SETTLED * len(support):
                return
            margins[support] = -np.inf
            rows = np.argsort(margins, kind="stable")[: len(rows)]
            weights = self.weights[rows]


def fit_expansion(
    job: Job,
    features: Callable[[NDArray[np.intp]], Any],
    kernel: Kernel,
    solver: Solver,
    max_rows: int,
    learner: str,
    n_bags: int = 1,
) -> Expansion:
    """Fit the training rows, of which the kernel reads `features(numbers)`, and scale the scores into logits.

    Equal rows are merged, and of the rest at most `max_rows` are used. The result is the mean of `n_bags` machines.
    """
    first, all_weights = distinct_rows(job.training)
    examples = job.training.take(first)
    problem = _Problem(lambda rows: features(first[rows]), kernel, solver, examples.codes, all_weights)
    rows = _class_by_class(examples.codes, job.random)[: max(max_rows, solver.n_classes)]
    few = rows[:_SCALE_ROWS]
    held_out = solver.held_out_scores(gram_matrix(kernel, problem.features(few)), examples.take(few), all_weights[few])
    scale = _logit_scale(held_out, examples.codes[few], problem.sample_weights(few))
    weights, fitted = problem.sample_weights(rows), None
    if len(rows) < len(first):
        how = "a sample"
        if solver.method == "smo":
            _, best, weights, fitted = min(problem.rounds(rows), key=lambda found: found[0])
            rows, how = best, how if best is rows else "chosen by their margins"
        job.notes.append(f"{learner} was fitted on {len(rows):,} of the {len(first):,} distinct training rows, {how}.")
    if fitted is None or n_bags > 1:
        fitted = problem.fit(rows, weights, draw_bags(examples.codes[rows], n_bags, job.random))
    if not fitted.converged:
        job.notes.append(f"{learner} stopped after {_MAX_ITERATIONS:,} iterations, before it converged.")
    return Expansion(first[fitted.rows], scale * fitted.coefficients, scale * fitted.bias)


def gram_matrix(kernel: Kernel, table: Any) -> Floats:
    gram = np.empty((table.shape[0],) * 2)

    def fill(span: slice) -> None:
        gram[span.start :, span] = panel = kernel(table[span.start :], table[span])
        gram[span, span.start :] = panel.T

    list(map_threads(fill, spans(len(gram), _PANEL)))
    return gram


def expand(kernel: Kernel, table: Any, support: Any, coefficients: Floats) -> Floats:
    """Return `kernel(table, support) @ coefficients`, a tile at a time."""
    scores = np.zeros((table.shape[0], coefficients.shape[1]))
    for rows in spans(len(scores), _BLOCK):
        block = table[rows]
        for panel in spans(len(coefficients), _PANEL):
            scores[rows] += kernel(block, support[panel]) @ coefficients[panel]
    return scores


def _smo(gram: Floats, signs: Floats, penalties: Floats) -> tuple[Floats, Floats, bool]:
    from sklearn import config_context
    from sklearn.svm import SVC

    coefficients, bias = np.zeros(signs.shape), signs[0].copy()

    def fit(k: int) -> bool:
        with config_context(assume_finite=True):
            machine = SVC(kernel="precomputed", max_iter=_MAX_ITERATIONS, random_state=0).fit(
                gram, signs[:, k], penalties
            )
        coefficients[machine.support_, k], bias[k] = machine.dual_coef_[0], machine.intercept_[0]
        return not machine.fit_status_

    converged = list(map_threads(fit, np.flatnonzero(np.ptp(signs, axis=0)).tolist()))
    return coefficients, bias, all(converged)


def _least_squares(gram: Floats, signs: Floats, penalties: Floats) -> tuple[Floats, Floats, bool]:
    """Solve [[0, 1'], [1, K + I/C]] (b, alpha) = (0, y), by eliminating b."""
    system = gram.copy()
    system.flat[:: len(gram) + 1] += np.maximum(1 / penalties, 1e-9)  # Any less would drown in rounding errors.
    factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    of_ones, of_signs = np.hsplit(linalg.cho_solve(factor, np.column_stack([np.ones(len(gram)), signs])), [1])
    bias = of_signs.sum(axis=0) / of_ones.sum()
    return of_signs - of_ones * bias, bias, True


def _mean(fits: list[Expansion], working: NDArray[np.intp]) -> Expansion:
    """Machines on one kernel average into one machine."""
    coefficients = np.zeros((len(working), len(fits[0].bias)))
    for fit in fits:
        coefficients[fit.rows] += fit.coefficients / len(fits)
    used, bias = coefficients.any(axis=1), np.mean([fit.bias for fit in fits], axis=0)
    return Expansion(working[used], coefficients[used], bias, all(fit.converged for fit in fits))


def _class_by_class(codes: NDArray[np.int64], random: np.random.Generator) -> NDArray[np.intp]:
    """Order the rows at random, but so that any first few hold the classes in the ratio of their counts' roots."""
    order = random.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    counts = np.bincount(codes)
    place = np.arange(len(codes)) - (counts.cumsum() - counts)[codes[order]]
    return order[np.argsort(place / np.sqrt(counts)[codes[order]], kind="stable")]


def _logit_scale(scores: Floats, codes: NDArray[np.int64], weights: Floats) -> float:
    """Return the factor that makes held-out scores the best logits. It changes no prediction."""
    shares = weights / weights.mean()

    def loss(log_scale: float) -> float:
        # The penalty keeps the factor finite when no held-out row is wrong.
        return log_scale**2 - shares @ log_softmax(np.exp(log_scale) * scores, axis=1)[np.arange(len(codes)), codes]

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 4), method="bounded", options={"xatol": 1e-3}).x))
