"""Time a shop's tables in Parquet to a graph that is ready for sampling, beside Polars with SciPy, and RelBench.

    python -m benchmarks.import_shop [--rows 20000000] [--memory 1GiB] [--relbench-share 0.1]

The shop has customers, products, orders and their lines. Ids are serial numbers with gaps, some orders have no
customer, and lines take the time of their order. Each contender is a new process.

gprep and the Polars script check the keys, and end with ids, features, times, and CSR in both directions on disk.
`gprep import` also indexes the edges by time and syncs its files, and `gprep prepare` cuts them into shards too.
RelBench's `make_pkey_fkey_graph` ends with a graph in memory, and its time leaves out its imports. It is given
keys that count from 0 and a time for each line, as it requires. It runs on a share of the rows, beside gprep on the
same share, and needs `pip install relbench pytorch-frame`. With "relbench-times" it also encodes the times as
features, as its examples do. All results are checked, outside the timing.
"""

import importlib.util
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import click

from benchmarks.processes import measure, median
from gprep.units import format_size, parse_size

SELF = "python -m benchmarks.import_shop --role"
COMMANDS = ("import", "prepare")
RELBENCH = ("relbench", "relbench-times")
SHARES = {"customers": 0.05, "products": 0.01, "orders": 0.24, "lines": 0.70}
FEATURES = {"customers": ["age", "score"], "products": ["price", "weight"], "orders": ["total"]}
FEATURES["lines"] = ["quantity", "discount"]
REFERENCES = [
    ("orders", "customer_id", "customers"),
    ("lines", "order_id", "orders"),
    ("lines", "product_id", "products"),
]
SPEC = """
[nodes.customers]
path = "customers.parquet"
[nodes.products]
path = "products.parquet"
[nodes.orders]
path = "orders.parquet"
time = "placed_at"
references = { customer_id = "customers" }
[nodes.lines]
path = "lines.parquet"
references = { order_id = "orders", product_id = "products" }
"""


def shop(rows: int):
    """Each table's ids and features, the row that each key refers to or -1, and the times in microseconds."""
    import numpy as np

    rng = np.random.default_rng(0)
    sizes = {name: max(2, int(rows * share)) for name, share in SHARES.items()}
    ids = {name: np.cumsum(1 + (rng.random(size) < 0.1)) for name, size in sizes.items()}
    feat = {name: rng.integers(1, 400, (size, len(FEATURES[name]))) / 4 for name, size in sizes.items()}
    parents = {
        "customer_id": np.where(
            rng.random(sizes["orders"]) < 0.02, -1, rng.integers(sizes["customers"], size=sizes["orders"])
        ),
        "order_id": np.sort(rng.integers(sizes["orders"], size=sizes["lines"])),
        "product_id": (sizes["products"] * rng.random(sizes["lines"]) ** 2).astype(np.int64),
    }
    placed = np.sort(rng.integers(1_500_000_000, 1_700_000_000, sizes["orders"])) * 10**6
    return ids, feat, parents, {"orders": placed, "lines": placed[parents["order_id"]]}


def write(folder: Path, rows: int, for_relbench: bool = False) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    ids, feat, parents, times = shop(rows)
    if for_relbench:
        ids = {name: np.arange(len(own)) for name, own in ids.items()}
    for name in SHARES:
        columns = {"id": ids[name], **dict(zip(FEATURES[name], feat[name].T.copy(), strict=True))}
        for _, key, target in (reference for reference in REFERENCES if reference[0] == name):
            columns[key] = pa.array(ids[target][parents[key]], mask=parents[key] < 0)
        if name == "orders" or (name == "lines" and for_relbench):
            columns["placed_at"] = (
                times[name].astype("datetime64[us]").astype(f"datetime64[{'ns' if for_relbench else 'us'}]")
            )
        pq.write_table(pa.table(columns), folder / f"{'relbench-' * for_relbench}{name}.parquet")
    (folder / "shop.toml").write_text(SPEC)


def with_polars(folder: Path) -> None:
    import numpy as np
    import polars as pl
    import scipy.sparse

    (out := folder / "polars").mkdir()
    tables = {name: pl.scan_parquet(folder / f"{name}.parquet") for name in SHARES}
    ids = {name: table.select("id").collect() for name, table in tables.items()}
    for name, table in tables.items():
        own = ids[name]["id"]
        assert not own.null_count() and ((own.diff().drop_nulls() > 0).all() or own.n_unique() == len(own))
        np.save(out / f"{name}.orig_id.npy", own.to_numpy())
        feat = table.select(pl.col(FEATURES[name]).cast(pl.Float32)).collect()
        np.save(out / f"{name}.feat.npy", feat.to_numpy(order="c"))
    placed = tables["orders"].select(pl.col("placed_at").cast(pl.Int64)).collect().to_series().to_numpy()
    np.save(out / "orders.time.npy", placed)
    for name, key, target in REFERENCES:
        rows = ids[target].lazy().with_row_index("parent")
        joined = tables[name].select(key).join(rows, left_on=key, right_on="id", how="left", maintain_order="left")
        joined = joined.collect(engine="streaming")
        assert joined["parent"].null_count() == joined[key].null_count()
        if key == "order_id":
            np.save(out / "lines.time.npy", placed[joined["parent"].to_numpy()])
        indptr = np.zeros(len(joined) + 1, np.int32)
        np.cumsum(joined["parent"].is_not_null().to_numpy(), out=indptr[1:])
        parents = joined["parent"].drop_nulls().to_numpy().view(np.int32)
        reverse = scipy.sparse.csr_array(
            (np.ones(len(parents), bool), parents, indptr), (len(joined), len(ids[target]))
        )
        for relation, matrix in ((f"rev_{key}", reverse), (key, reverse.tocsc())):
            np.save(out / f"{relation}.indptr.npy", matrix.indptr)
            np.save(out / f"{relation}.indices.npy", matrix.indices)


def with_relbench(folder: Path, rows: int, encode_times: bool) -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    import numpy as np
    import pandas as pd
    from relbench.base import Database, Table
    from relbench.modeling.graph import make_pkey_fkey_graph
    from torch_frame import stype

    start, tables = time.perf_counter(), {}
    for name in SHARES:
        frame = pd.read_parquet(folder / f"relbench-{name}.parquet")
        keys = {key: target for source, key, target in REFERENCES if source == name}
        tables[name] = Table(frame, keys, "id", "placed_at" if "placed_at" in frame else None)
    types = {name: dict.fromkeys(columns, stype.numerical) for name, columns in FEATURES.items()}
    for name in ("orders", "lines") if encode_times else ():
        types[name]["placed_at"] = stype.timestamp
    data, _ = make_pkey_fkey_graph(Database(tables), types)
    print(time.perf_counter() - start)
    _, _, parents, times = shop(rows)
    for name, key, target in REFERENCES:
        children = np.flatnonzero(parents[key] >= 0)
        assert np.array_equal(data[name, f"f2p_{key}", target].edge_index, [children, parents[key][children]])
    assert np.array_equal(data["lines"].time * 10**6, times["lines"])


def check(folder: Path, rows: int) -> None:
    for command in COMMANDS:
        check_result(folder, rows, command)


def check_result(folder: Path, rows: int, command: str) -> None:
    import numpy as np

    import gprep

    ids, feat, parents, times = shop(rows)
    graph, expected, ours = gprep.open(folder / command)[0], {}, {}
    for attribute, by_table in {"orig_id": ids, "feat": feat, "time": times}.items():
        for name, values in by_table.items():
            expected[f"{name}.{attribute}"], ours[f"{name}.{attribute}"] = values, graph[name].node[attribute]
    for name, key, target in REFERENCES:
        children = np.flatnonzero(parents[key] >= 0)
        directions = {(name, key, target): (children, parents[key][children])}
        directions[target, f"rev_{key}", name] = (parents[key][children], children)
        for (head, relation, tail), (src, dst) in directions.items():
            csr = graph[head, relation, tail].csr()
            expected[f"{relation}.indptr"] = np.append(0, np.bincount(dst, minlength=len(ids[tail])).cumsum())
            expected[f"{relation}.indices"] = src[np.argsort(dst, kind="stable")]
            ours[f"{relation}.indptr"], ours[f"{relation}.indices"] = csr.indptr, csr.indices
    for name, values in expected.items():
        for contender, found in ((command, ours[name]), ("polars", np.load(folder / "polars" / f"{name}.npy"))):
            if not np.array_equal(np.asarray(found), values):
                sys.exit(f"{contender} gave the wrong {name}.")


def compare(work: Path, rows: int, memory: int, repeat: int, peers: tuple[str, ...]) -> None:
    work.mkdir()
    child = f"{SELF} {{}} --folder {{}} --rows {rows}"
    measure(child, "write", work)
    if peers == RELBENCH:
        measure(child, "write-relbench", work)
    ours = "gprep {} {} --out {} --root {} --memory {} --quiet"

    def run(name: str):
        for folder in (name, "root"):
            shutil.rmtree(work / folder, ignore_errors=True)
        if name in COMMANDS:
            return measure(ours, name, work / "shop.toml", work / name, work / "root", memory)
        used = measure(child, name, work)
        return used._replace(wall=float(used.output)) if name in RELBENCH else used

    for name in (*COMMANDS, "polars"):
        run(name)
    measure(child, "check", work)
    rounds = [{name: run(name) for name in (*peers, *COMMANDS)} for _ in range(repeat)]
    print(f"{rows:,} rows, --memory {format_size(memory)}")
    usage = {name: median([results[name] for results in rounds]) for name in (*peers, *COMMANDS)}
    for name, used in usage.items():
        print(f"  {name:15}{used}  {used.wall / usage['import'].wall:5.2f}x the time of gprep import")
    shutil.rmtree(work)


@click.command(help=__doc__)
@click.option("--rows", default=20_000_000, help="Rows in all four tables.")
@click.option("--memory", type=parse_size, default="1GiB", help="gprep's budget.")
@click.option("--relbench-share", default=0.1, help="The share of the rows on which RelBench runs; 0 leaves it out.")
@click.option("--repeat", default=3, help="Runs of each contender; the median is shown.")
@click.option("--folder", type=click.Path(exists=True), help="Where to work.  [default: the temporary folder]")
@click.option("--role", hidden=True, help="What a child process does. The parent must stay small.")
def main(rows: int, memory: int, relbench_share: float, repeat: int, folder: str | None, role: str | None) -> None:
    if role == "polars":
        return with_polars(Path(folder))
    if role == "write-relbench":
        return write(Path(folder), rows, for_relbench=True)
    if role in RELBENCH:
        return with_relbench(Path(folder), rows, encode_times=role == "relbench-times")
    if role:
        return {"write": write, "check": check}[role](Path(folder), rows)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        compare(Path(scratch, "whole"), rows, memory, repeat, ("polars",))
        if relbench_share and importlib.util.find_spec("relbench") is None:
            print("RelBench is not installed, so it is left out.")
        elif relbench_share:
            compare(Path(scratch, "share"), int(rows * relbench_share), memory, repeat, RELBENCH)
    return None


if __name__ == "__main__":
    main()
