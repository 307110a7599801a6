"""The three layouts of OGB's large-scale challenge, read as `ogb.lsc` reads them."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.engine.space import require_space
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.ingest.catalogue import MAG240M, PCQM4MV2, WIKIKG90MV2, Entry
from gprep.ingest.given_splits import as_split_rows
from gprep.ingest.ogb.ingest import Ingest
from gprep.ingest.ogb.lsc_tables import Counted, Relations, Triples, WholeArray
from gprep.ingest.ogb.npz_table import NpzTable
from gprep.ingest.ogb.splits import Placed, SplitReader, load_mapping
from gprep.ingest.ogb.tables import OgbLayout, OgbPart
from gprep.ingest.ogb.tree import META, MOLECULES, SPLIT_DICT, Tree
from gprep.model.indexing import spans
from gprep.model.names import EDGE, NODE
from gprep.model.splits import TRAIN

_PAPER = "paper"
_MAG_RELATIONS = (("author", "affiliated_with", "institution"), ("author", "writes", _PAPER), (_PAPER, "cites", _PAPER))
_MAG_TESTS = ("test-whole", "test-dev", "test-challenge")
_PCQM_TESTS = _WIKI_TESTS = _MAG_TESTS[1:]
_GAP = "homolumogap"
# A triple is stored as an edge, and again in the training split.
_TRIPLE_BYTES = 40


class LscReader:
    """`alongside` are jobs to do while the arrays are read."""

    def __init__(self, tree: Tree, entry: Entry, draft: Draft, engine: Engine, alongside: list[Any]) -> None:
        self._tree, self._entry, self._draft, self._engine, self._alongside = tree, entry, draft, engine, alongside
        self._scheme = entry.default_split

    def read(self) -> Manifest:
        return {MAG240M: self._mag, WIKIKG90MV2: self._wiki, PCQM4MV2: self._pcqm}[self._entry.name]()

    def _mag(self) -> Manifest:
        counts = self._meta("author", "institution", _PAPER, "num_classes")
        task = structs.replace(self._entry.task, num_classes=counts.pop("num_classes"))
        nodes = {name: OgbPart(Counted(META, count)) for name, count in counts.items()}
        nodes[_PAPER].attributes = {name: self._array(f"paper/node_{name}") for name in ("feat", "label", "year")}
        ends = {relation: self._array(f"{'___'.join(relation)}/edge_index") for relation in _MAG_RELATIONS}
        edges = {name: OgbPart(Counted(table.name, table.num_edges()), ends=table) for name, table in ends.items()}
        given = self._split_dict()
        if "test" in given:
            whole = np.asarray(as_split_rows(given.pop("test"), None, f"{SPLIT_DICT}: test"))
            in_dev = np.arange(len(whole)) % 5 < 3
            given |= dict(zip(_MAG_TESTS, (whole, whole[in_dev], whole[~in_dev]), strict=True))
        self._expect(given, TRAIN, "valid", *_MAG_TESTS)
        manifest = self._ingest(OgbLayout(nodes, edges, {}))
        reader = self._split_reader(manifest)
        placed = [
            split
            for name, ids in given.items()
            for split in reader.from_pickle(self._scheme, name, {_PAPER: ids}, f"{SPLIT_DICT}, {name}")
        ]
        return structs.replace(manifest, splits=reader.checked(placed), task=task)

    def _wiki(self) -> Manifest:
        entities, relations = self._meta("num_entities", "num_relations").values()
        triples, feat = self._array("train_hrt", Triples), self._array("entity_feat")
        num_edges = triples.num_edges()
        queries = {name: self._queries(name, relations) for name in ("valid", *_WIKI_TESTS)}
        needed = entities * feat.least_row_bytes() + num_edges * _TRIPLE_BYTES
        require_space(self._draft.folder, needed, "Converting the dataset")
        edges = OgbPart(Counted(triples.name, num_edges), ends=triples)
        edges.attributes["reltype"] = self._array("train_hrt", partial(Relations, relations))
        graph = {"relation_feat": self._array("relation_feat", partial(WholeArray, relations))}
        nodes = OgbPart(Counted(META, entities), {"feat": feat})
        manifest = self._ingest(OgbLayout({NODE: nodes}, {EDGE: edges}, graph))
        reader = self._split_reader(manifest)
        placed = list(self._training_triples(manifest, reader, triples.name))
        for name, fields in queries.items():
            for field, (file, ids) in fields.items():
                placed.append(reader.from_blocks(self._scheme, name, field, (), [ids], file))
        return structs.replace(manifest, splits=reader.checked(placed), task=self._entry.task)

    def _pcqm(self) -> Manifest:
        from gprep.columns.context import Context
        from gprep.ingest.molecules.build import build_molecules
        from gprep.ingest.tables.spec import NodeSpec
        from gprep.readers.inputs import Input
        from gprep.readers.text.delimited import Text
        from gprep.readers.text.header import Hints

        given = self._split_dict()
        self._expect(given, TRAIN, "valid", *_PCQM_TESTS)
        scratch = self._draft.scratch
        file = Input(str(self._tree.on_disk(self._tree.need(MOLECULES), scratch, self._engine)), scratch)
        file.name = MOLECULES
        table = Text(file, Hints(keyed=True, delimiter=",", header=True, skip_rows=0, comment=""))
        for name in (name for name in ("smiles", _GAP) if not table.named(name)):
            raise DataError(f"{MOLECULES} has no column {name!r}, which OGB's layout requires.")
        spec = NodeSpec(id="smiles", label=_GAP, drop=list(table.named("idx")))
        # The splits count rows, so none can be left out, and the archive has a few that RDKit allowed at the time.
        manifest = build_molecules(table, spec, Context(self._draft, self._engine), any_valence=True)
        self._engine.side_by_side(self._alongside)
        reader = self._split_reader(manifest)
        placed = [split for item in given.items() for split in reader.from_pickle(self._scheme, *item, SPLIT_DICT)]
        return structs.replace(manifest, splits=reader.checked(placed), task=self._entry.task)

    def _queries(self, name: str, relations: int) -> dict[str, tuple[str, np.ndarray]]:
        """A held-out split's fields, each with its file. The tests' tails are not published."""
        pairs = self._array("val_hr" if name == "valid" else f"{name}_hr", partial(Relations, relations, width=2))
        fields = {"head": (pairs.name, pairs.whole_column(0)), "relation": (pairs.name, pairs.whole_column(1))}
        if name == "valid":
            tails = self._array("val_t")
            fields["tail"] = tails.name, np.concatenate([np.empty(0, np.int64), *tails.ids()])
            if (count := len(fields["tail"][1])) != pairs.num_edges():
                raise DataError(f"{tails.name} has {count:,} rows, but {pairs.name} has {pairs.num_edges():,}.")
        return fields

    def _training_triples(self, manifest: Manifest, reader: SplitReader, file: str) -> Iterator[Placed]:
        """From the edges as they were stored, which spares inflating them three more times."""
        (edges,) = manifest.edges
        arrays = edges.arrays["src"], edges.attributes["reltype"].arrays["values"], edges.arrays["dst"]
        blocks = spans(edges.count, self._engine.block_rows(np.int64().itemsize)) or [(0, 0)]
        for field, array in zip(("head", "relation", "tail"), map(self._draft.reader, arrays), strict=True):
            yield reader.from_blocks(self._scheme, TRAIN, field, (), (array.read(*span) for span in blocks), file)

    def _array(self, name: str, kind: Any = NpzTable) -> Any:
        file = self._tree.need(f"processed/{name}.npy")
        return kind(self._tree, file, file, self._engine, self._draft.scratch)

    def _meta(self, *names: str) -> dict[str, int]:
        found, counts = load_mapping(self._tree, META, self._draft, self._engine), {}
        for name in names:
            try:
                counts[name] = operator.index(np.asarray(found[name]))
            except (KeyError, TypeError, ValueError) as error:
                raise DataError(f"{META} should give {name!r} as a whole number.") from error
        return counts

    def _split_dict(self) -> dict[str, Any]:
        return load_mapping(self._tree, SPLIT_DICT, self._draft, self._engine)

    def _expect(self, given: dict[str, Any], *names: str) -> None:
        for name in (name for name in names if name not in given):
            raise DataError(f"{SPLIT_DICT} has no split {name!r}, which OGB's layout requires.")

    def _ingest(self, layout: OgbLayout) -> Manifest:
        return Ingest(layout, False, self._draft, self._engine).run(*self._alongside)

    def _split_reader(self, manifest: Manifest) -> SplitReader:
        return SplitReader(self._tree, manifest, self._entry.task.level == "graph", self._draft, self._engine)
