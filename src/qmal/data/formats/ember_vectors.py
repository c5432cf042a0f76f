"""EMBER's vectors: headerless float32 rows in X_NAME.dat, with their labels in y_NAME.dat."""

import numpy as np

from qmal.data.dataset import Dataset
from qmal.data.formats.limits import MAX_BYTES, check_limit
from qmal.data.formats.source import Source
from qmal.data.tables import MappedRows
from qmal.errors import QmalError

_WIDTHS = (2351, 2381, 2568)  # EMBER 2017, 2018 and 2024


def read_vectors(source: Source, *, labelled: bool) -> Dataset:
    path = source.path
    if source.packed:
        raise QmalError(f"{source} is packed, but .dat files are mapped where they lie. Unpack it first.")
    if path.name[0] not in "Xx":
        raise QmalError(f"{source}: EMBER's vectors are in files named like X_train.dat. Name one of those.")
    size = path.stat().st_size
    check_limit(source, size, MAX_BYTES, "bytes")
    label_path = next((p for letter in "yY" if (p := path.with_name(letter + path.name[1:])).is_file()), None)
    if label_path is None and labelled:
        raise QmalError(f"{source} has no labels: y{path.name[1:]} must lie beside it.")
    widths = [width for width in _WIDTHS if size and size % (4 * width) == 0]
    if label_path:
        widths = [width for width in widths if width * label_path.stat().st_size == size]
    if len(widths) != 1:
        rows = f"one for each label in {label_path.name}" if label_path else "or its labels must lie beside it"
        raise QmalError(
            f"{source} has {size:,} bytes. It must be whole rows of 2,351, 2,381 or 2,568 float32 numbers, {rows}. "
            "Is it cut short?"
        )
    X = MappedRows([np.memmap(path, "<f4", "r").reshape(-1, widths[0])])
    if not labelled:
        return Dataset(X, None)
    # EMBER2024 stores int32 and the others float32. Read as int32, the float 1.0 is over a billion.
    y = np.fromfile(str(label_path), "<i4")
    y = y if y.min() >= -1 and y.max() < 1 << 23 else y.view("<f4")
    return Dataset(X, np.where(y == -1, np.nan, y))
