import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def write(tmp_path):
    """Save text, bytes or a DataFrame, and return the path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def table():
    """200 rows of two features that say nothing of the label."""
    random = np.random.default_rng(0)
    return pd.DataFrame({"a": random.normal(size=200), "b": random.integers(9, size=200), "label": np.arange(200) % 2})
