"""QKNN: the nearest neighbours by a swap test on amplitude-encoded rows, computed in closed form."""

from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from qmal import checks
from qmal.jit import kernel
from qmal.models.baselines.scores import log_shares
from qmal.models.classifier import Job
from qmal.models.encoders.encoder import Encoder
from qmal.models.ensemble.member import Member, encode, resources
from qmal.models.examples import ClassWeight
from qmal.models.part import Array, Block, Predictor, in_range, require
from qmal.threads import spans

Floats = NDArray[np.float64]

MAX_K = 1000

_TILE = 256
# Similarities closer than this count as equal, so that rounding errors never pick a neighbour.
_TIE = 1e-12
_TIE_BREAK = 1e-6
_CNOTS_A_CONTROLLED_SWAP = 8


def polar(rows: Floats, longest: float) -> tuple[Floats, Floats]:
    """Return the rows' amplitudes, and their lengths as a share of `longest`, at most 1.

    An all-zero row has no direction. It takes a spare basis state, and so overlaps only other zero rows.
    """
    lengths = np.hypot.reduce(rows, axis=1, initial=0)
    amplitudes = np.column_stack([rows / np.where(lengths, lengths, 1)[:, None], lengths == 0])
    return amplitudes, np.minimum(lengths, longest) / (longest or 1)


@kernel
def polar_similarity(overlap: float, length: float, other_length: float, w: float) -> float:
    """A swap test reads 0 with probability (1 + overlap^2) / 2."""
    return (1 - w) * overlap * overlap + w * (1 - abs(length - other_length))


class Neighbours(Predictor):
    """The `k` most similar of `rows` vote with their classes' weights. A tie goes to the class of the nearest."""

    kind: Literal["neighbours"] = "neighbours"
    encoder: Encoder
    k: int
    w: float
    rows: Annotated[np.ndarray, Array("float64", "rows inputs")]
    codes: Annotated[np.ndarray, Array("int64", "rows")]
    class_weights: Annotated[np.ndarray, Array("float64", "classes")]

    def check(self) -> None:
        require(1 <= self.k <= min(len(self.rows), MAX_K) and 0 <= self.w <= 1, "k or w is out of range")
        require(self.rows.shape[1] == self.encoder.n_outputs, "the rows do not fit the encoder")
        require(in_range(self.codes, self.n_classes) and (self.class_weights > 0).all(), "bad classes")

    @property
    def n_columns(self) -> int:
        return self.encoder.n_columns

    @property
    def n_classes(self) -> int:
        return len(self.class_weights)

    @cached_property
    def known(self) -> tuple[float, Floats, Floats]:
        longest = float(np.hypot.reduce(self.rows, axis=1, initial=0).max())
        return longest, *polar(self.rows, longest)

    def nearest(self, inputs: Floats) -> NDArray[np.int64]:
        """Return each input's neighbours, nearest first. Of equally similar rows the earlier is nearer."""
        longest, known, known_lengths = self.known
        amplitudes, lengths = polar(inputs, longest)
        best, found = np.full((len(inputs), self.k), -np.inf), np.zeros((len(inputs), self.k), np.int64)
        for own in spans(len(inputs), _TILE):
            for panel in spans(len(known), _TILE**2 // (own.stop - own.start)):
                overlaps = amplitudes[own] @ known[panel].T
                _keep_best(overlaps, lengths[own], known_lengths[panel], self.w, panel.start, best[own], found[own])
        return found

    def logits(self, block: Block) -> NDArray[np.float64]:
        codes = self.codes[self.nearest(self.encoder(block))]
        votes = np.zeros((len(codes), self.n_classes))
        for rank, voters in enumerate(codes.T):
            votes[np.arange(len(codes)), voters] += self.class_weights[voters] * (1 + _TIE_BREAK * 0.5**rank)
        return log_shares(votes / votes.sum(axis=1, keepdims=True))

    def facts(self) -> dict[str, Any]:
        # The swap test alone: two registers and an ancilla, and between two H gates a controlled swap a wire.
        n_wires = self.encoder.n_outputs.bit_length()  # With room for the zero row's spare state.
        counts = resources(2 * n_wires + 1, 0, n_wires + 2, _CNOTS_A_CONTROLLED_SWAP * n_wires)
        return {**counts, "holds training rows": len(self.rows)}


class QKNNClassifier(Member):
    """The majority of the `k` training rows with the largest (1 - w) cos^2 + w (1 - |difference in length|).

    `w=0` is the fidelity alone. With fewer than `k` training rows, all of them vote.
    """

    def __init__(
        self,
        *,
        k: int = 5,
        w: float = 0.2,
        n_components: int = 5,
        encoder: str = "pca",
        max_rows: int = 100_000,
        class_weight: ClassWeight = "auto",
        validation_fraction: float = 0.0,
        random_state: Any = None,
    ) -> None:
        self.k = k
        self.w = w
        self.n_components = n_components
        self.encoder = encoder
        self.max_rows = max_rows
        self.class_weight = class_weight
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def n_inputs(self, n_classes: int) -> int:
        return checks.whole_number("n_components", self.n_components, 1, 4096)

    def learn_through(self, encoder: Encoder, job: Job) -> Neighbours:
        k, w = checks.whole_number("k", self.k, 1, MAX_K), checks.number("w", self.w, 0, 1)
        examples = job.at_most(checks.whole_number("max_rows", self.max_rows, 1), "QKNN")
        if k > len(examples):
            job.notes.append(f"QKNN has only {len(examples):,} training rows for k={k:,}, so all of them vote.")
        # Ties go to the earlier row, which in a file that is sorted by class would favour one class.
        examples = examples.take(job.random.permutation(len(examples)))
        return Neighbours(
            encoder=encoder,
            k=min(k, len(examples)),
            w=w,
            rows=encode(encoder, examples),
            codes=examples.codes,
            class_weights=examples.class_weights,
        )


@kernel
def _keep_best(
    overlaps: Floats,
    lengths: Floats,
    other_lengths: Floats,
    w: float,
    first: int,
    best: Floats,
    found: NDArray[np.int64],
) -> None:
    """Merge a tile of candidates, numbered from `first`, into each row's sorted list of the best so far."""
    for row in range(len(overlaps)):
        similarities, bar, n_better = overlaps[row], best[row, -1] + _TIE, 0
        for other in range(len(similarities)):
            similarities[other] = polar_similarity(similarities[other], lengths[row], other_lengths[other], w)
            n_better += similarities[other] > bar
        for other in range(len(similarities) if n_better else 0):
            place = best.shape[1]
            while place and similarities[other] > best[row, place - 1] + _TIE:
                if place < best.shape[1]:
                    best[row, place], found[row, place] = best[row, place - 1], found[row, place - 1]
                place -= 1
            if place < best.shape[1]:
                best[row, place], found[row, place] = similarities[other], first + other
