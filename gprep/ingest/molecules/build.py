"""A collection from a table with a SMILES in each row."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import structs

from gprep.columns.attributes import FEAT, add_attribute
from gprep.columns.context import Context, dense
from gprep.columns.sinks import TextSink
from gprep.errors import DataError
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import Column, Manifest
from gprep.format.source import NodeTable, Source
from gprep.ingest.molecules.features import Molecules, featurise
from gprep.ingest.molecules.smiles import SMILES, SmilesParser, smiles_blocks
from gprep.ingest.tables import provenance, splits
from gprep.ingest.tables.keyed import KeyedTable
from gprep.ingest.tables.spec import NodeSpec
from gprep.model.names import EDGE, NODE, ORIGINAL_ID
from gprep.model.packed import Encoding, pack
from gprep.model.splits import in_order
from gprep.optional import require
from gprep.progress import track
from gprep.readers.problems import quoted
from gprep.readers.table import Table
from gprep.units import counted


def build_molecules(
    table: Table,
    spec: NodeSpec,
    context: Context,
    skip_invalid: bool = False,
    any_valence: bool = False,
    stored: Mapping[str, Encoding] | None = None,
) -> Manifest:
    """`spec.id` is the column of SMILES. `any_valence` keeps molecules whose only fault is an atom's valence.

    `stored` are attributes of graphs to agree with.
    """
    report = context.draft.report
    report["rdkit"] = require("rdkit", "rdkit").__version__
    rows = KeyedTable(table, spec, context, stored or {}, gather=False, id_flag="--smiles")
    if not table.headings[rows.id].is_text and table.headings[rows.id].kind != "empty":
        raise DataError(f"{table.name}: {table.title(rows.id)} holds no text. Choose the SMILES with --smiles.")
    rows.read([text := TextSink(table, rows.id, spec, context)])
    context.draft.warnings[:0] = table.warnings
    report.update(rows.report)
    attributes = dict(rows.attributes)
    add_attribute(attributes, SMILES, text.close(), table.name)

    writer = GraphWriter(context.draft)
    graphs = _Graphs(rows, writer, context)
    valid = graphs.write(attributes[SMILES], skip_invalid, any_valence)
    masks = rows.masks
    if skip_invalid:
        report["skipped"] = graphs.invalid.count
        if graphs.invalid.count:
            kept = context.filter_rows(list(attributes.values()), lambda span: context.values(valid, *span))
            attributes = dict(zip(attributes, kept, strict=True))
            masks = {name: mask[context.values(valid)] for name, mask in masks.items()}
        add_attribute(attributes, ORIGINAL_ID, graphs.row_numbers.close(), f"{table.name}, with --skip-invalid,")
    members = {(splits.SCHEME, name): np.flatnonzero(mask) for name, mask in masks.items()}
    writer.add_attributes(None, context.publish(None, attributes))
    molecules = NodeTable.of(provenance.resolved_keys(rows))
    return structs.replace(
        writer.close(),
        splits=in_order(splits.with_members([], members, None, context.draft)),
        source=Source(molecules=molecules, options={"skip_invalid": True} if skip_invalid else {}),
    )


@dataclass
class _Tally:
    count: int = 0
    first: int = 0

    def add(self, marked: np.ndarray, start: int) -> None:
        if not self.count:
            self.first = start + int(marked.argmax())
        self.count += int(np.count_nonzero(marked))


class _Graphs:
    """The atoms and bonds of a table's molecules. Each bond is followed by its reverse."""

    def __init__(self, rows: KeyedTable, writer: GraphWriter, context: Context) -> None:
        self._rows, self._writer, self._context = rows, writer, context
        writer.declare(EDGE, Declarations(undirected=True))
        self.row_numbers = context.writer(dense(np.int64))
        self.invalid, self._bad_valence, self._named = _Tally(), _Tally(), _Tally()

    def write(self, smiles: Column, skip_invalid: bool, any_valence: bool) -> Column:
        """Returns whether each row is valid."""
        engine, column, valid = self._context.engine, self._context.reader(smiles), self._context.writer(dense(bool))
        task, blocks = partial(featurise, column, any_valence), smiles_blocks(column, engine.block_bytes)
        with track("Featurising", len(column), " molecules") as advance, engine.in_processes(task, blocks) as results:
            for block in results:
                self._append(block, valid.rows)
                if self.invalid.count and not skip_invalid:
                    way_out = "" if any_valence else " Correct it, or leave such rows out with --skip-invalid."
                    raise DataError(f"{self._fault()}{way_out}")
                valid.append(pack(block.valid))
                advance(len(block.valid))
        if not self.row_numbers.rows:
            first = f" {self._fault()}" if self.invalid.count else ""
            raise DataError(f"{self._rows.table.name} has no molecules.{first}")
        self._warn()
        return valid.close()

    def _append(self, block: Molecules, start: int) -> None:
        writer = self._writer
        writer.append_sizes(NODE, block.sizes[:, 0])
        writer.append_sizes(EDGE, 2 * block.sizes[:, 1])
        writer.append_rows(NODE, FEAT, pack(block.atoms.astype(np.int64)))
        writer.append_rows(EDGE, FEAT, pack(block.bonds.repeat(2, axis=0).astype(np.int64)))
        writer.append_ends(EDGE, "src", block.ends.ravel())
        writer.append_ends(EDGE, "dst", block.ends[:, ::-1].ravel())
        self.row_numbers.append(pack(start + np.flatnonzero(block.valid)))
        self.invalid.add(~block.valid, start)
        self._bad_valence.add(block.bad_valence, start)
        self._named.add(block.named, start)

    def _warn(self) -> None:
        if count := self.invalid.count:
            self._context.warn(f"Left out {counted(count, 'row')} with no valid SMILES. First: {self._fault()}")
        if count := self._bad_valence.count:
            place, text = self._find(self._bad_valence.first)
            self._context.warn(
                f"Kept {counted(count, 'molecule')} with a valence that this release of RDKit does not allow. "
                f"First: {place}: {quoted(text)}."
            )
        if count := self._named.count:
            place, text = self._find(self._named.first)
            self._context.warn(
                f"A SMILES ends at a space, so what follows one was taken for a name in {counted(count, 'row')}. "
                f"First: {place}: {quoted(text)}."
            )

    def _fault(self) -> str:
        place, text = self._find(self.invalid.first)
        return f"{place}: {quoted(text)} is not a molecule: {SmilesParser().fault(text)}."

    def _find(self, row: int) -> tuple[str, str]:
        file, place, cell = self._rows.table.look_up(row, self._rows.id, self._context.engine)
        return f"{file.name}, {file.unit} {place}", str(cell or "")
