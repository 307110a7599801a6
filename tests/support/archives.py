"""Small datasets in OGB's raw layouts, written with no help from gprep."""

import csv
import gzip
import io
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np

SPLITS = ("train", "valid", "test")
NODE_TYPES = {"paper": 9, "author": 6, "venue": 2}
EDGE_TYPES = [("paper", "cites", "paper"), ("author", "writes", "paper"), ("paper", "in", "venue")]


def catalogue():
    """OGB's facts about each dataset, by name."""
    entries = {}
    for level in ("node", "link", "graph"):
        with (Path(find_spec("ogb").origin).parent / f"{level}proppred/master.csv").open() as file:
            fields, *columns = zip(*csv.reader(file), strict=True)
        entries |= {column[0]: dict(zip(fields, column, strict=True), level=level) for column in columns}
    return entries


def write_tree(folder, files):
    """Bytes are written as they are. Otherwise the suffix says how: text or rows, arrays by name, or a pickle."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif name.endswith(".npz"):
            np.savez_compressed(path, **content)
        elif name.endswith(".pt"):
            import torch

            torch.save(content, path, _use_new_zipfile_serialization=path.name == "split_dict.pt")
        else:
            path.write_bytes(gzip.compress((content if isinstance(content, str) else as_text(content)).encode(), 1))
    return Path(folder)


def as_text(rows):
    """Rows as pandas writes them: NaN is an empty cell, which is quoted if it stands alone."""
    text = io.StringIO()
    cells = ([cell if cell == cell else "" for cell in np.atleast_1d(row).tolist()] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def zip_tree(folder, archive):
    """Zip `folder` under its own name."""
    Path(archive).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.make_archive(str(archive).removesuffix(".zip"), "zip", Path(folder).parent, Path(folder).name))


def plain(edges="0,1\n1,2\n", nodes=3, count=None, **more):
    """The files of one plain graph. A keyword such as `node_feat` adds raw/node-feat.csv.gz."""
    count = len(edges.splitlines() if isinstance(edges, str) else edges) if count is None else count
    files = {"edge": edges, "num_node_list": np.atleast_1d(nodes), "num_edge_list": np.atleast_1d(count), **more}
    return {f"raw/{name.replace('_', '-')}.csv.gz": content for name, content in files.items()}


def write_entry(name, folder, seed=0):
    """Write `<folder>/mirror/<archive>` in the layout of a catalogue entry, and return its unpacked folder."""
    facts = catalogue()[name]
    files = entry_files(facts, np.random.default_rng(seed))
    top = write_tree(Path(folder, "unpacked", facts["download_name"]), files)
    (top / "processed").mkdir()
    zip_tree(top, Path(folder, "mirror", facts["url"].rsplit("/", 1)[1]))
    return top


def entry_files(facts, rng):
    files = {f"RELEASE_v{facts['version']}.txt": b"A test.\n", "mapping/README.md": b"Ids.\n"}
    files["mapping/nodeidx2name.csv.gz"] = "node idx,name\n0,zero\n"
    if facts.get("is hetero") == "True":
        return files | _typed(facts, rng)
    sizes = np.array([4, 1, 7, 3, 5, 2] if facts["level"] == "graph" else [12])
    counts = np.where(sizes > 1, 3 * sizes, 0)
    edges = np.concatenate([rng.integers(size, size=(count, 2)) for size, count in zip(sizes, counts, strict=True)])
    arrays = _attributes(facts, "node", sizes.sum(), rng) | _attributes(facts, "edge", counts.sum(), rng)
    rows = len(sizes) if facts["level"] == "graph" else sizes.sum()
    if facts["binary"] == "True":
        structure = {"edge_index": edges.T, "num_nodes_list": sizes, "num_edges_list": counts}
        files["raw/data.npz"] = structure | {name.replace("-", "_"): array for name, array in arrays.items()}
    else:
        files |= plain(edges, sizes, counts) | {f"raw/{name}.csv.gz": array for name, array in arrays.items()}
    if facts["level"] == "link":
        return files | _link_splits(facts, rng, rows)
    if facts["binary"] == "True":
        files["raw/node-label.npz"] = {"node_label": np.where(rng.random((rows, 1)) < 0.5, np.nan, np.float32(3))}
    else:
        files[f"raw/{facts['level']}-label.csv.gz"] = _labels(facts, rows, rng)
    return files | _id_splits(f"split/{facts['split']}", rows, rng) | _id_splits("split/another", rows, rng)


def _attributes(facts, owner, rows, rng):
    integers = facts.get("data type") == "mol"
    feat = rng.integers(9, size=(rows, 3)) if integers else rng.standard_normal((rows, 3)).astype(np.float32)
    arrays = {f"{owner}-feat": feat} if facts[f"has_{owner}_attr"] == "True" else {}
    extras = [name for name in facts[f"additional {owner} files"].split(",") if name != "None"]
    return arrays | {name: rng.integers(2010, 2013, size=(rows, 1)) for name in extras}


def _labels(facts, rows, rng):
    shape = (rows, int(facts["num tasks"]))
    if facts["task type"] == "subtoken prediction":
        return "".join(" ".join(rng.choice(["get", "set", "név"], rng.integers(1, 4))) + "\n" for _ in range(rows))
    if facts["task type"] == "regression":
        return rng.standard_normal(shape).round(4)
    labels = rng.integers(int(facts["num classes"]), size=shape)
    return np.where(rng.random(shape) < 0.3, np.nan, labels) if facts["level"] == "graph" and shape[1] > 1 else labels


def _id_splits(folder, rows, rng):
    parts = np.array_split(rng.permutation(rows), 3)
    return {f"{folder}/{name}.csv.gz": ids for name, ids in zip(SPLITS, parts, strict=True)}


def _link_splits(facts, rng, nodes):
    def split(negatives):
        ids, ids_each, pairs = (rng.integers(nodes, size=(4, *shape)) for shape in ((5,), (5, 3), (5, 2)))
        if facts["task type"] == "KG completion":
            fields = {"head": ids[0], "relation": ids[1] + 100, "tail": ids[2]}
            fields |= {"head_neg": ids_each[0], "tail_neg": ids_each[1]} if negatives else {}
        elif facts["eval metric"] == "mrr":
            fields = {"source_node": ids[0], "target_node": ids[1]}
            fields |= {"target_node_neg": ids_each[0]} if negatives else {}
        else:
            fields = {"edge": pairs[0]} | ({"edge_neg": pairs[1]} if negatives else {})
            fields |= (
                {"weight": ids[0] + 100, "year": ids[1] + 2000} if "year" in facts["additional edge files"] else {}
            )
        if facts["is hetero"] == "True":
            fields |= {f"{end}_type": rng.choice(list(NODE_TYPES), 5).tolist() for end in ("head", "tail")}
        return fields

    splits, folder = {name: split(name != "train") for name in SPLITS}, f"split/{facts['split']}"
    if facts["binary"] == "True":
        return {f"{folder}/split_dict.pt": splits}
    return {f"{folder}/{name}.pt": fields for name, fields in splits.items()}


def _typed(facts, rng):
    header = ",".join(NODE_TYPES) + "\n"
    files = {"raw/num-node-dict.csv.gz": header + as_text([list(NODE_TYPES.values())])}
    files["raw/triplet-type-list.csv.gz"] = EDGE_TYPES
    for edge_type in EDGE_TYPES:
        edges = np.stack([rng.integers(NODE_TYPES[end], size=20) for end in edge_type[::2]], axis=1)
        arrays = {"edge": edges, "num-edge-list": [20]} | _attributes(facts, "edge", 20, rng)
        files |= {f"raw/relations/{'___'.join(edge_type)}/{name}.csv.gz": array for name, array in arrays.items()}
    papers = NODE_TYPES["paper"]
    files |= {f"raw/node-feat/paper/{n}.csv.gz": array for n, array in _attributes(facts, "node", papers, rng).items()}
    if facts["level"] == "link":
        return files | _link_splits(facts, rng, min(NODE_TYPES.values()))
    files["raw/node-label/paper/node-label.csv.gz"] = _labels(facts, papers, rng)
    for name in ("raw/nodetype-has-label", f"split/{facts['split']}/nodetype-has-split"):
        files[f"{name}.csv.gz"] = header + "True,False,False\n"
    return files | _id_splits(f"split/{facts['split']}/paper", papers, rng)
