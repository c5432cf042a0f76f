"""Step 3: a first order in which to contract the network, from cotengra, and what it would cost if dense."""

from qmal.simulate.contraction.network import Tensor

Pairs = list[tuple[int, int]]

_TRIALS = 8
_MANY_TENSORS = 1000


def choose_order(tensors: list[Tensor], sizes: list[int]) -> tuple[Pairs, float]:
    """Return the pairs to contract, and log10 of their dense cost. Each result takes the next free number."""
    from cotengra.pathfinders.path_basic import optimize_random_greedy_track_flops

    pairs, legs = _absorb_small(tensors, sizes)
    numbers = list(legs)
    if len(numbers) == 1:
        return pairs, 0.0
    n_trials = _TRIALS if len(numbers) < _MANY_TENSORS else 1
    path, log_cost = optimize_random_greedy_track_flops(
        [sorted(group) for group in legs.values()], (), dict(enumerate(sizes)), n_trials, seed=0, use_ssa=True
    )
    for first, *others in path:
        result = numbers[first]
        for other in others:
            pairs.append((result, numbers[other]))
            result = len(tensors) + len(pairs) - 1
        numbers.append(result)
    return pairs, log_cost


def _absorb_small(tensors: list[Tensor], sizes: list[int]) -> tuple[Pairs, dict[int, set[int]]]:
    """Merge neighbours wherever that adds no leg, which leaves the search only the entangling skeleton."""
    pairs: Pairs = []
    legs: dict[int, set[int]] = {}
    holder: dict[int, int] = {}
    for number, tensor in enumerate(tensors):
        mine = {leg for leg in tensor.legs if sizes[leg] > 1}
        for leg in tensor.legs:
            other = holder.get(leg, -1)
            if other in legs and len(mine ^ legs[other]) <= max(len(mine), len(legs[other])):
                pairs.append((other, number))
                number, mine = len(tensors) + len(pairs) - 1, mine ^ legs.pop(other)
        legs[number] = mine
        holder.update(dict.fromkeys(mine, number))
    return pairs, legs
