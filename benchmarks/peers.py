"""What benchmarks/prepare.py compares gprep with. Each runs as a process: python -m benchmarks.peers NAME PATH..."""

import sys
import time
import zipfile
from pathlib import Path


def ogb_and_pyg(archive: Path, work: Path) -> None:
    """From the archive to deduplicated CSR on disk. Prints the number of edges."""
    import torch
    from torch_geometric.data import Data
    from torch_geometric.transforms import RemoveDuplicatedEdges, ToSparseTensor

    from gprep.optional import import_ogb

    with zipfile.ZipFile(archive) as file:
        file.extractall(work)
    (work / "products").rename(work / "ogbn_products")
    graph, labels = import_ogb("ogb.nodeproppred").NodePropPredDataset("ogbn-products", root=str(work))[0]
    arrays = {"x": graph["node_feat"], "edge_index": graph["edge_index"], "y": labels}
    data = Data(**{name: torch.from_numpy(array) for name, array in arrays.items()})
    data = ToSparseTensor(layout=torch.sparse_csr)(RemoveDuplicatedEdges()(data))
    torch.save(data, work / "data.pt")
    print(data.adj_t._nnz())


def polars_and_scipy(archive: Path, work: Path) -> None:
    """The same as a careful engineer would write it by hand, with no checks. Prints the number of edges."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np
    import polars as pl
    import scipy.sparse

    def read(name: str, width: int, dtype: type[pl.DataType]) -> pl.DataFrame:
        with zipfile.ZipFile(archive) as file:
            packed = file.read(f"products/{name}.csv.gz")
        return pl.read_csv(packed, has_header=False, schema={str(column): dtype for column in range(width)})

    def save(name: str, width: int, dtype: type[pl.DataType]) -> None:
        np.save(work / f"{Path(name).name}.npy", read(name, width, dtype).to_numpy(order="c"))

    with ThreadPoolExecutor(1) as second:
        features = second.submit(save, "raw/node-feat", 100, pl.Float32)
        count = read("raw/num-node-list", 1, pl.Int64).item()
        src, dst = (column.to_numpy() for column in read("raw/edge", 2, pl.Int32))
        ends = np.concatenate([dst, src]), np.concatenate([src, dst])
        matrix = scipy.sparse.coo_array((np.ones(len(ends[0]), bool), ends), (count, count)).tocsr()
        np.save(work / "indptr.npy", matrix.indptr)
        np.save(work / "indices.npy", matrix.indices)
        for name in ("raw/node-label", *(f"split/sales_ranking/{split}" for split in ("train", "valid", "test"))):
            save(name, 1, pl.Int64)
        features.result()
    print(matrix.nnz)


def floor(archive: Path) -> None:
    """Inflate and parse the edges and the features with gprep's reader, and keep nothing."""
    from gprep.engine.engine import Engine
    from gprep.ingest.ogb.csv_table import CsvTable
    from gprep.ingest.ogb.tree import open_tree

    with Engine() as engine:
        edges, feat = (CsvTable(open_tree(archive), f"raw/{name}.csv.gz", engine) for name in ("edge", "node-feat"))
        print(engine.side_by_side([lambda: sum(1 for _ in edges.ends()), lambda: sum(map(len, feat.values(0, True)))]))


def scipy_csr(dataset: Path) -> None:
    """COO to CSR in memory, which merges duplicates. Prints the number of edges, and the seconds of that call."""
    import numpy as np
    import scipy.sparse

    import gprep

    graph = gprep.open(dataset)[0]
    src, dst = np.array(graph.edge_index)
    matrix = scipy.sparse.coo_array((np.ones(len(src), bool), (dst, src)), (graph.num_nodes, graph.num_nodes))
    start = time.perf_counter()
    print(matrix.tocsr().nnz, time.perf_counter() - start)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
