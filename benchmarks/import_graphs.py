"""Time `gprep import` on `::` and adjacency lists beside the same edges as CSV, and on a NetworkX graph beside PyG.

    python -m benchmarks.import_graphs [--edges 20000000] [--networkx-edges 1000000]

The files are read in new processes, within 384 MiB. The graph is converted in this one. Results are checked first.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median as middle

import click
import numpy as np

import gprep
from benchmarks.processes import measure, median

DEGREE, ROWS_AT_ONCE = 25, 10_000


def destinations(first: int, nodes: int) -> np.ndarray:
    return np.random.default_rng(first).integers(nodes, size=(min(ROWS_AT_ONCE, nodes - first), DEGREE))


def write(path: Path, nodes: int, separator: str | None) -> None:
    with path.open("w") as stream:
        for first in range(0, nodes, ROWS_AT_ONCE):
            for src, row in enumerate(destinations(first, nodes).tolist(), first):
                if separator is None:
                    stream.write(f"{src} {' '.join(map(str, row))}\n")
                else:
                    stream.writelines(f"{src}{separator}{dst}\n" for dst in row)


def check(out: Path, nodes: int) -> None:
    edge_index = gprep.open(out)[0].edge_index
    for first in range(0, nodes, ROWS_AT_ONCE):
        rows = destinations(first, nodes)
        src, dst = edge_index[:, first * DEGREE : first * DEGREE + rows.size]
        if (dst != rows.ravel()).any() or (src != first + np.arange(rows.size) // DEGREE).any():
            sys.exit("gprep gave the wrong edges.")


def seconds(work: Callable[[], object], repeat: int) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return middle(times)


def from_networkx(edges: int, repeat: int, root: Path) -> None:
    import networkx as nx
    from torch_geometric.utils import from_networkx

    graph = nx.gnm_random_graph(edges // 10, edges, seed=0)
    nx.set_node_attributes(graph, {node: node % 90 for node in graph}, "age")
    for src, dst, attributes in graph.edges(data=True):
        attributes["weight"] = (src + dst) / 8
    ours, theirs = gprep.import_(graph, root=root)[0], from_networkx(graph)
    orders = np.lexsort(ours.edge_index), np.lexsort(theirs.edge_index.numpy())
    same_edges = np.array_equal(ours.edge_index[:, orders[0]], theirs.edge_index[:, orders[1]])
    if not same_edges or not np.array_equal(ours.edge["weight"][:][orders[0]], theirs.weight[orders[1]]):
        sys.exit("gprep and PyG differ.")
    own, peer = seconds(lambda: gprep.import_(graph, root=root), repeat), seconds(lambda: from_networkx(graph), repeat)
    print(f"NetworkX, {edges:,} weighted edges: gprep {own:.2f} s, PyG {peer:.2f} s, {peer / own:.1f} times as long")


@click.command(help=__doc__)
@click.option("--edges", default=20_000_000, help="Edges of each file.")
@click.option("--networkx-edges", default=1_000_000, help="Edges of the NetworkX graph.")
@click.option("--repeat", default=3, help="Runs of each; the median is shown.")
def main(edges: int, networkx_edges: int, repeat: int) -> None:
    nodes, forms = edges // DEGREE, {"CSV": ",", "::": "::", "adjacency": None}
    with tempfile.TemporaryDirectory() as folder:
        scratch, usages = Path(folder), {}
        for number, (name, separator) in enumerate(forms.items()):
            write(path := scratch / "edges", nodes, separator)
            script = "gprep import {} --out {} --root {} --memory 384MiB --force -q"
            script += "" if separator else " --adjacency"
            usages[name] = median(
                [measure(script, path, scratch / str(number), scratch / "root") for _ in range(repeat)]
            )
        for number, (name, usage) in enumerate(usages.items()):
            check(scratch / str(number), nodes)
            print(f"{name:10} {usage} {usage.wall / usages['CSV'].wall:5.2f} times as long as CSV")
        from_networkx(networkx_edges, repeat, scratch / "root")


if __name__ == "__main__":
    main()
