"""Each molecule's Bemis-Murcko scaffold, as a 64-bit key."""

import csv
import gzip
from functools import partial
from itertools import islice

import numpy as np
import xxhash

from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.manifest import Span
from gprep.format.snapshot import Snapshot
from gprep.ingest.molecules.smiles import SMILES, SmilesParser, smiles_blocks
from gprep.model.packed import Encoding, pack
from gprep.optional import require
from gprep.progress import track
from gprep.units import counted

_OGB_SMILES = "mapping/mol.csv.gz"
_ROWS_AT_ONCE = 10_000


def scaffold_keys(snapshot: Snapshot, draft: Draft, engine: Engine) -> np.ndarray:
    """All molecules without a ring share one. A SMILES that cannot be read shares its key with its copies alone."""
    column = _smiles_of(snapshot, draft)
    keys, start, unread = np.empty(len(column), np.uint64), 0, 0
    blocks = smiles_blocks(column, engine.block_bytes)
    with (
        track("Finding scaffolds", len(column), " molecules") as advance,
        engine.in_processes(partial(_keys, column), blocks) as results,
    ):
        for block, failures in results:
            keys[start : start + len(block)] = block
            start, unread = start + len(block), unread + failures
            advance(len(block))
    if unread:
        draft.warnings.append(f"RDKit finds no scaffold for {counted(unread, 'molecule')}. Each counts as its own.")
    return keys


def _keys(column: ColumnReader, span: Span) -> tuple[np.ndarray, int]:
    parser, murcko = SmilesParser(), require("rdkit.Chem.Scaffolds.MurckoScaffold", "rdkit")
    keys, failures = [], 0
    for text in np.asarray(column.rows(*span)):
        molecule = parser.parse(text) or parser.parse_any_valence(text)
        try:
            scaffold = murcko.MurckoScaffoldSmiles(mol=molecule, includeChirality=True)
        except (ValueError, RuntimeError):
            scaffold, failures = f"?{text}", failures + 1
        keys.append(xxhash.xxh3_64_intdigest(scaffold.encode()))
    return np.array(keys, np.uint64), failures


def _smiles_of(snapshot: Snapshot, draft: Draft) -> ColumnReader:
    """The graphs' attribute, or else the list that comes with OGB's molecules."""
    column, file = snapshot.manifest.graph.get(SMILES), snapshot.manifest.files.get(_OGB_SMILES)
    if column is not None and column.kind == "string":
        return snapshot.column(column)
    if file is None:
        raise UsageError(
            f"A split by scaffold needs the graph attribute {SMILES!r}, as text, and {snapshot.name} lacks it. "
            "Import the molecules with `gprep import --smiles`, or attach that column."
        )
    temporary = draft.temporary(SMILES)
    writer = temporary.column(None, SMILES, Encoding("string", "object"))
    with gzip.open(snapshot.path / file.path, "rt", encoding="utf-8", errors="replace", newline="") as stream:
        cells = (row[SMILES] for row in csv.DictReader(stream) if row.get(SMILES) is not None)
        while block := list(islice(cells, _ROWS_AT_ONCE)):
            writer.append(pack(np.array(block, object)))
    if writer.rows != snapshot.num_graphs:
        raise DataError(f"{_OGB_SMILES} has {writer.rows:,} SMILES, but there are {snapshot.num_graphs:,} graphs.")
    return temporary.attribute(writer.close())
