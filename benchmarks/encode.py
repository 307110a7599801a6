"""Time `ds.encode` of a few rows, beside a fitted scikit-learn ColumnTransformer.

    python -m benchmarks.encode [--rows 100]

Both impute and standardise ten numbers and one-hot encode five categories of a pandas frame, and must agree. gprep also
standardises the one-hot columns, which the peer is spared. It is timed with a dense and with a sparse result.
"""

import sys
import tempfile
import timeit
from functools import partial

import click
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gprep

NUMBERS = [f"x{number}" for number in range(10)]
CATEGORIES = {f"c{size}": size for size in (2, 5, 10, 30, 200)}


def people(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    numbers = {name: rng.normal(50, 10, count).astype(np.float32) for name in NUMBERS}
    names = {name: [f"name{code}" for code in rng.integers(size, size=count)] for name, size in CATEGORIES.items()}
    return pd.DataFrame({"id": np.arange(count), **numbers, **names})


def peer(sparse: bool, imputes: bool) -> ColumnTransformer:
    scaler = make_pipeline(SimpleImputer(), StandardScaler()) if imputes else StandardScaler()
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=sparse, dtype=np.float32)
    return ColumnTransformer([("numbers", scaler, NUMBERS), ("names", encoder, list(CATEGORIES))])


@click.command(help=__doc__)
@click.option("--rows", default=100, help="Rows in a call.")
@click.option("--calls", default=300, help="Calls of each contender; the median is shown.")
def main(rows: int, calls: int) -> None:
    old, new = people(20_000, 0), people(rows, 1)
    with tempfile.TemporaryDirectory() as root:
        edges = pd.DataFrame({"src": [0], "dst": [1]})
        raw = gprep.import_(
            edges, nodes=old, features=[*NUMBERS, *CATEGORIES], split={"train": old["id"].to_numpy()}, root=root
        )
        dataset = gprep.normalize(raw, fill="mean", root=root)
        dense = peer(sparse=False, imputes=False).fit(old)
        expected, width = dense.transform(new), len(NUMBERS)
        found = np.hstack([dataset.encode(new)[:, :width], raw.encode(new)[:, width:]])
        if not np.allclose(found, expected, atol=1e-4):
            sys.exit("gprep and scikit-learn disagree.")
        contenders = {
            "ds.encode": dataset.encode,
            "ColumnTransformer": peer(sparse=False, imputes=True).fit(old).transform,
            "  sparse": peer(sparse=True, imputes=True).fit(old).transform,
            "  without imputing": dense.transform,
        }
        seconds = {
            name: np.median(timeit.repeat(partial(encode, new), number=1, repeat=calls))
            for name, encode in contenders.items()
        }
    for name, time in seconds.items():
        print(f"{name:20} {1000 * time:7.2f} ms {time / seconds['ds.encode']:6.2f}x")


if __name__ == "__main__":
    main()
