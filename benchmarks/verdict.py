"""How often the verdict claims a difference where there is none, and how often it finds a planted one."""

import sys

import numpy as np
from sklearn.tree import ExtraTreeClassifier

import qmal
from tests.simulated_verdicts import TASKS, claims_a_difference, simulate


class OtherSeeds(ExtraTreeClassifier):
    def fit(self, X, y):
        self.random_state += 1000
        return super().fit(X, y)


def trained_alike(seed):
    """Compare a randomised tree with itself under other seeds, from the table to the verdict."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(1000, 4))
    data = qmal.Dataset(X, (X.sum(axis=1) + random.normal(size=len(X)) > 0).astype(int))
    models = {"tree": ExtraTreeClassifier(max_depth=6), "boosted": OtherSeeds(max_depth=6)}
    return qmal.compare(data, models, seed=3 * seed, controls=False).verdict[0]


def main(n_tasks=500):
    print(f"{'of ' + str(n_tasks) + ' tasks':32}  claims with no difference  credits half the errors")
    for name, shape in TASKS.items():
        false = np.mean([claims_a_difference(simulate(seed, **shape)) for seed in range(n_tasks)])
        found = np.mean([simulate(seed, gain=0.1, **shape).credited for seed in range(n_tasks // 5)])
        print(f"{name:32}  {false:25.1%}  {found:23.0%}", flush=True)
    false = np.mean([claims_a_difference(trained_alike(seed)) for seed in range(n_tasks)])
    print(f"{'trained trees':32}  {false:25.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
