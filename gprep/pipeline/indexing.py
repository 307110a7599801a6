"""The indexes that a dataset stores: for sampling by the attributes "time" and "weight".

The pipeline works them out from what a stage has made, so no step can leave one stale.
"""

from typing import TYPE_CHECKING

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader
from gprep.format.folder import Folder
from gprep.format.manifest import Column, Index, Manifest
from gprep.model.times import TIME

if TYPE_CHECKING:
    from gprep.ops.indexes import TimeOrder, WeightSums

WEIGHT = "weight"


def with_kept_indexes(manifest: Manifest, earlier: dict[str, Index], draft: Draft) -> Manifest:
    """With those of the `earlier` indexes whose arrays have stayed as they were."""
    keys = [wanted.key for wanted in _wanted(manifest, draft)] if earlier else []
    return structs.replace(manifest, indexes={key: earlier[key] for key in keys if key in earlier})


def with_all_indexes(manifest: Manifest, draft: Draft, engine: Engine) -> Manifest:
    """Write those that it lacks. `draft` has all of its files."""
    wanted = {each.key: each for each in _wanted(manifest, draft)}
    indexes = {key: manifest.indexes.get(key) or each.write(draft, engine) for key, each in wanted.items()}
    return structs.replace(manifest, indexes=indexes)


def _wanted(manifest: Manifest, draft: Draft) -> list["TimeOrder | WeightSums"]:
    folder, wanted = Folder(draft.folder), list["TimeOrder | WeightSums"]()

    def numbers(column: Column | None) -> ColumnReader | None:
        reader = None if column is None else ColumnReader(folder, column)
        return reader if reader is not None and reader.is_one_number else None

    for edges in manifest.edges if manifest.num_graphs == 1 else ():
        own, weights = numbers(edges.attributes.get(TIME)), numbers(edges.attributes.get(WEIGHT))
        source = numbers(manifest.nodes[edges.type[0]].attributes.get(TIME))
        if edges.count and edges.order and edges.order.rows == "dst" and (own or source or weights):
            from gprep.ops.indexes import TimeOrder, WeightSums  # It loads Numba.

            reader = EdgeReader(folder, manifest, edges)
            if own or source:
                wanted.append(TimeOrder(reader, own, source))
            if weights:
                wanted.append(WeightSums(reader, weights))
    return wanted
