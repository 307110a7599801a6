"""The edge types that hold another's links the other way, and so would give them away."""

import operator
from collections.abc import Sequence

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.manifest import EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.ops.keys import occur_in_turns
from gprep.ops.links.stored import Keys, keys_of_edges, keys_of_links


def reverses_of(snapshot: Snapshot, edges: EdgeSet, engine: Engine) -> list[EdgeSet]:
    """The other type that is declared the reverse of `edges`. If none is, those that are its exact mirrors.

    Any other type that runs the other way, as views do beside purchases, is information that a model may have.
    """
    manifest = snapshot.manifest
    if edges.reverse_type is not None:
        return [manifest.edge_set(edges.reverse_type)]
    return [
        other
        for other in manifest.edges
        if other.type[::2] == edges.type[::-2] and other.type != edges.type and other.reverse is None
        if _is_mirror(snapshot, edges, other, engine)
    ]


def with_reverse(manifest: Manifest, edges: EdgeSet, reverses: Sequence[EdgeSet]) -> Manifest:
    """If the type has one reverse, declare it, since the two may not be exact mirrors for long."""
    if len(reverses) != 1:
        return manifest
    pair = {edges.type: reverses[0].type[1], reverses[0].type: edges.type[1]}

    def declared(each: EdgeSet) -> EdgeSet:
        return structs.replace(each, reverse=pair.get(each.type, None if each.reverse_type in pair else each.reverse))

    return structs.replace(manifest, edges=tuple(map(declared, manifest.edges)))


def _is_mirror(snapshot: Snapshot, edges: EdgeSet, other: EdgeSet, engine: Engine) -> bool:
    """Whether both join the same pairs, however often. `other` may also have the links that a split holds out."""
    ours = list(keys_of_edges(snapshot, edges, engine, unordered=False))
    theirs = list(keys_of_edges(snapshot, other, engine, unordered=False, reverse=True))
    held_out = [
        keys
        for split in snapshot.manifest.splits
        if split.links and split.links.may_be(edges.type)
        for keys in keys_of_links(snapshot, split.links, engine, unordered=False)
    ]
    if not ours or not theirs:
        return False
    # The first blocks alone tell most types apart.
    questions = [(theirs[:1], ours + held_out), (ours[:1], theirs), (theirs[1:], ours + held_out), (ours[1:], theirs)]
    return all(_all_occur(asked, known, engine) for asked, known in questions)


def _all_occur(asked: Sequence[Keys], known: Sequence[Keys], engine: Engine) -> bool:
    queries = ((None, keys()) for keys in asked)
    return all(found.all() for _, found in occur_in_turns(queries, operator.call, known, engine))
