"""The indexes that a dataset stores: for sampling by the attributes "time" and "weight".

The pipeline works them out from what a stage has made, so no step can leave one stale.
"""

from typing import TYPE_CHECKING

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.folder import Folder
from gprep.format.manifest import Index, Manifest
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
    names = {name for _, _, columns in manifest.groups() for name in columns}
    sets = (*manifest.edges, *manifest.history_edges)
    by_destination = all(edges.order and edges.order.rows == "dst" for edges in sets)
    if manifest.num_graphs != 1 or not by_destination or not names & {TIME, WEIGHT}:
        return []
    from gprep.ops.indexes import TimeOrder, WeightSums  # It loads Numba.

    folder = Folder(draft.folder)
    orders = [TimeOrder.of(folder, manifest, edges.type, TIME) for edges in manifest.edges]
    sums = [WeightSums.of(folder, manifest, edges.type, WEIGHT) for edges in manifest.edges]
    return [wanted for wanted in (*orders, *sums) if wanted is not None]
