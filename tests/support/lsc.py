"""Small datasets in the layouts of OGB's large-scale challenge, written with no help from gprep."""

from pathlib import Path

import numpy as np

from tests.support import archives
from tests.support.molecules import random_smiles

FOLDERS = {"mag240m": "mag240m_kddcup2021", "wikikg90mv2": "wikikg90m-v2", "pcqm4mv2": "pcqm4m-v2"}
RELATIONS = [("author", "affiliated_with", "institution"), ("author", "writes", "paper"), ("paper", "cites", "paper")]


def write_lsc(name, folder, change=None, order="C"):
    """Write `<folder>/mirror/<archive>` and return its unpacked folder. `change` may edit the files first."""
    files = {"mag240m": _mag, "wikikg90mv2": _wiki, "pcqm4mv2": _pcqm}[name](np.random.default_rng(0))
    files["RELEASE_v1.txt"] = b"A test.\n"
    if change:
        change(files)
    top = Path(folder, "unpacked", FOLDERS[name])
    archives.write_tree(top, {file: content for file, content in files.items() if not file.endswith(".npy")})
    for file in (file for file in files if file.endswith(".npy")):
        (top / file).parent.mkdir(parents=True, exist_ok=True)
        np.save(top / file, np.asarray(files[file], order=order))
    archives.zip_tree(top, Path(folder, "mirror", f"{FOLDERS[name]}.zip"))
    return top


def _features(rows, rng):
    return rng.standard_normal((rows, 768)).astype(np.float16)


def _mag(rng):
    counts = {"paper": 40, "author": 25, "institution": 4}
    train, valid, test, _ = np.split(rng.permutation(40), [14, 20, 32])
    label = np.full(40, np.nan)
    label[train], label[valid], label[test] = np.arange(14) % 7, np.arange(6), -1
    files = {
        "meta.pt": counts | {"num_classes": 7},
        "split_dict.pt": {"train": train, "valid": valid, "test": test},
        "processed/paper/node_feat.npy": _features(40, rng),
        "processed/paper/node_label.npy": label,
        "processed/paper/node_year.npy": rng.integers(2000, 2021, 40),
    }
    for relation in RELATIONS:
        ends = [rng.integers(counts[end], size=90) for end in relation[::2]]
        files[f"processed/{'___'.join(relation)}/edge_index.npy"] = np.stack(ends)
    return files


def _wiki(rng):
    triples = rng.integers([30, 5, 30], size=(200, 3))
    triples[1] = triples[0, 0], (triples[0, 1] + 1) % 5, triples[0, 2]
    arrays = {"train_hrt": triples, "entity_feat": _features(30, rng), "relation_feat": _features(5, rng)}
    arrays |= {f"{name}_hr": rng.integers([30, 5], size=(12, 2)) for name in ("val", "test-dev", "test-challenge")}
    arrays["val_t"] = rng.integers(30, size=12)
    files = {f"processed/{name}.npy": array for name, array in arrays.items()}
    return files | {"meta.pt": {"num_entities": 30, "num_relations": 5}}


def _pcqm(rng):
    smiles = ["C", "[Na+].[Cl-]", *random_smiles(28)]
    gaps = [*np.round(rng.uniform(2, 9, 22), 8), *[""] * 8]
    rows = "".join(f"{row},{text},{gap}\n" for row, (text, gap) in enumerate(zip(smiles, gaps, strict=True)))
    parts = np.split(np.arange(30), [18, 22, 26])
    splits = dict(zip(("train", "valid", "test-dev", "test-challenge"), parts, strict=True))
    return {"raw/data.csv.gz": f"idx,smiles,homolumogap\n{rows}", "split_dict.pt": splits}
