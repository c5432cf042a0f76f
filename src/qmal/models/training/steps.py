"""The training step: encode, run the core, score, send the gradient back, and update by Adam."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmal.jit import kernel
from qmal.simulate.blocks import from_lanes, to_lanes
from qmal.simulate.elementary import exp
from qmal.simulate.engine import Floats, Stepper
from qmal.simulate.lanes import LANES, lane_sum, load, store, zeros
from qmal.simulate.processor import flush_denormals, restore_denormals
from qmal.simulate.products import Features, add_map_gradient, map_block, new_matrix, new_panel

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
VALUE, GRADIENT, _MEAN, _SQUARE = range(4)


class Group(NamedTuple):
    """Weights that share their settings. `state` has four rows: values, gradient and Adam's two moments."""

    state: Floats
    rate: float
    l2_penalty: float
    weight_decay: float


class Inputs(NamedTuple):
    """Rows for the core: `dense` as they are or, if that has no rows, `features` that the map turns into them."""

    dense: NDArray[np.float32]
    features: Features
    codes: NDArray[np.int64]


class Learner(NamedTuple):
    core: Group
    head: Group
    """For each class, a weight for each of the core's outputs and then the bias."""
    map: Group
    """For each feature and then the bias, a padded row of weights."""
    class_weights: NDArray[np.float64]
    batch_size: int
    dropout: float
    hinge: bool


def run_batches(
    stepper: Stepper, learner: Learner, inputs: Inputs, order: NDArray[np.int64], rates: Floats, n_done: int, seed: int
) -> float:
    """Take one step for each batch of the rows `order`, at `rates` times each group's rate. Return the summed loss.

    `compiled_batches` is the same loop for a compiled stepper. A state vector takes far longer than Python does.
    """
    core, head = learner.core.state, learner.head.state
    angles = new_matrix(LANES, len(stepper.inputs))
    shape = learner.map.state.shape[1] // angles.shape[1], angles.shape[1]
    weights, d_weights = learner.map.state[VALUE].reshape(shape), learner.map.state[GRADIENT].reshape(shape)
    panel = new_panel(len(weights))
    scores = np.empty((len(learner.class_weights), LANES), np.float32)
    learns_map = len(inputs.dense) == 0
    loss = 0.0
    for batch in range(len(rates)):
        rows = order[batch * learner.batch_size : (batch + 1) * learner.batch_size]
        stepper.set_weights(core[VALUE])
        for first in range(0, len(rows), LANES):
            block = rows[first : first + LANES]
            if learns_map:
                map_block(inputs.features, block, weights, learner.dropout, seed, panel, angles)
            else:
                _gather(inputs.dense, block, angles)
            to_lanes(angles[: len(block)], stepper.inputs)
            stepper.forward()
            _apply_head(head[VALUE], stepper.values, scores)
            if learner.hinge:
                loss += _hinge(scores, inputs.codes, block, learner.class_weights, len(rows))
            else:
                loss += _cross_entropy(scores, inputs.codes, block, learner.class_weights, len(rows))
            _head_backward(head[VALUE], head[GRADIENT], stepper.values, scores, stepper.cotangent)
            stepper.backward()
            if learns_map:
                from_lanes(stepper.d_inputs, angles[: len(block)])
                add_map_gradient(inputs.features, block, panel, angles, d_weights)
        stepper.weight_gradient(core[GRADIENT])
        _adam(learner.core, rates[batch], n_done + batch + 1)
        _adam(learner.head, rates[batch], n_done + batch + 1)
        _adam(learner.map, rates[batch], n_done + batch + 1)
    return loss


_compiled = kernel(run_batches)


@kernel
def compiled_batches(
    stepper: Any, learner: Learner, inputs: Inputs, order: NDArray[np.int64], rates: Floats, n_done: int, seed: int
) -> float:
    mode = flush_denormals()
    loss = _compiled(stepper, learner, inputs, order, rates, n_done, seed)
    restore_denormals(mode)
    return loss


@kernel
def _gather(table: Floats, rows: NDArray[np.int64], out: Floats) -> None:
    for lane, row in enumerate(rows):
        for column in range(table.shape[1]):
            out[lane, column] = table[np.uint64(row), column]


@kernel
def _apply_head(head: Floats, values: Floats, scores: Floats) -> None:
    stride = len(values) + 1
    for c in range(len(scores)):
        total = zeros(scores, LANES) + head[c * stride + len(values)]
        for k in range(len(values)):
            total += head[c * stride + k] * load(values, k * LANES, LANES)
        store(scores, c * LANES, total)


@kernel
def _head_backward(head: Floats, gradient: Floats, values: Floats, d_scores: Floats, cotangent: Floats) -> None:
    stride = len(values) + 1
    for k in range(len(values)):
        value, total = load(values, k * LANES, LANES), zeros(values, LANES)
        for c in range(len(d_scores)):
            d_score = load(d_scores, c * LANES, LANES)
            total += head[c * stride + k] * d_score
            gradient[c * stride + k] += lane_sum(d_score * value)
        store(cotangent, k * LANES, total)
    for c in range(len(d_scores)):
        gradient[c * stride + len(values)] += lane_sum(load(d_scores, c * LANES, LANES))


@kernel
def _cross_entropy(
    scores: Floats, codes: NDArray[np.int64], block: NDArray[np.int64], class_weights: Floats, n_batch: int
) -> float:
    """Return the block's weighted loss, and replace `scores` by the gradient of the batch's mean loss."""
    top, total, scale = np.full(LANES, -np.inf), np.zeros(LANES), np.zeros(LANES)
    for c in range(len(scores)):
        for lane in range(LANES):
            top[lane] = max(top[lane], scores[c, lane])
    loss = 0.0
    for lane, row in enumerate(block):
        loss += class_weights[codes[row]] * (top[lane] - scores[codes[row], lane])
    for c in range(len(scores)):
        for lane in range(LANES):
            scores[c, lane] = exp(scores[c, lane] - top[lane])
            total[lane] += scores[c, lane]
    for lane, row in enumerate(block):
        loss += class_weights[codes[row]] * math.log(total[lane])
        scale[lane] = class_weights[codes[row]] / (n_batch * total[lane])
        scores[codes[row], lane] -= total[lane]
    for c in range(len(scores)):
        for lane in range(LANES):
            scores[c, lane] *= scale[lane]
    return loss


@kernel
def _hinge(
    scores: Floats, codes: NDArray[np.int64], block: NDArray[np.int64], class_weights: Floats, n_batch: int
) -> float:
    """As `_cross_entropy`, for the amount by which a row's class leads its best rival by less than 1."""
    loss = 0.0
    for lane, row in enumerate(block):
        own, rival = codes[row], int(codes[row] == 0)
        for c in range(len(scores)):
            if c != own and scores[c, lane] > scores[rival, lane]:
                rival = c
        shortfall = max(1.0 - scores[own, lane] + scores[rival, lane], 0.0)
        loss += class_weights[own] * shortfall
        for c in range(len(scores)):
            scores[c, lane] = ((c == rival) - (c == own)) * (shortfall > 0) * class_weights[own] / n_batch
    for c in range(len(scores)):
        for lane in range(len(block), LANES):
            scores[c, lane] = 0
    return loss


@kernel
def _adam(group: Group, rate: float, step: int) -> None:
    """Update as `torch.optim.Adam` does, with AdamW's decay as well, and clear the gradient."""
    value, gradient, mean, square = group.state[VALUE], group.state[GRADIENT], group.state[_MEAN], group.state[_SQUARE]
    number = value.dtype.type
    root = math.sqrt(1 - _BETA_2**step)
    size, epsilon = number(rate * group.rate * root / (1 - _BETA_1**step)), number(_EPSILON * root)
    shrink, penalty = number(1 - rate * group.rate * group.weight_decay), number(group.l2_penalty)
    for k in range(len(value)):
        g = gradient[k] + penalty * value[k]
        mean[k] += number(1 - _BETA_1) * (g - mean[k])
        square[k] += number(1 - _BETA_2) * (g * g - square[k])
        value[k] = shrink * value[k] - size * mean[k] / (np.sqrt(square[k]) + epsilon)
        gradient[k] = 0
