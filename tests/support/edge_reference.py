"""What dedup and csr mean, in plain Python, one edge at a time."""

import numpy as np

RULES = {"first": lambda v: v[0], "last": lambda v: v[-1], "sum": sum, "mean": np.mean, "min": min, "max": max}


def rows_of(values):
    values = values.load() if hasattr(values, "load") else values
    return np.asarray(values).tolist()


def edges_of(view):
    """One type's edges as dictionaries, in their stored order."""
    columns = dict(zip(("src", "dst"), view.edge_index.tolist(), strict=True))
    columns |= {name: rows_of(values) for name, values in view.edge.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def in_csr_order(edges, rows="dst", keys=()):
    return sorted(edges, key=lambda edge: [edge[name] for name in (rows, "src", "dst", *keys)])


def deduplicated(edges, num_nodes, keys=(), reduce=None, undirected=False, self_loops="keep", fill=None, compared=()):
    """Duplicates agree in `keys` and in the attributes `compared`. A reverse is added where none has the same keys."""
    groups = {}
    for edge in edges:
        if self_loops != "drop" or edge["src"] != edge["dst"]:
            groups.setdefault(tuple(edge[name] for name in ("src", "dst", *keys, *compared)), []).append(edge)
    reverses = {
        (dst, src, *key): [edge | {"src": dst, "dst": src} for edge in group]
        for (src, dst, *key), group in groups.items()
        if undirected and src != dst
    }
    present = {pair[: 2 + len(keys)] for pair in groups}
    missing = {pair: group for pair, group in reverses.items() if pair[: 2 + len(keys)] not in present}

    def value(pair, name):
        rule, own, reverse = (reduce or {}).get(name, "first"), groups.get(pair, []), reverses.get(pair, [])
        return RULES[rule](
            [edge[name] for edge in (own + reverse if rule in ("min", "max", "mean") else own or reverse)]
        )

    merged = [{name: value(pair, name) for name in group[0]} for pair, group in (groups | missing).items()]
    looped = {edge["src"] for edge in merged if edge["src"] == edge["dst"]}
    loops = [{"src": node, "dst": node} | (fill or {}) for node in range(num_nodes) if node not in looped]
    return in_csr_order(merged + loops * (self_loops == "add"), keys=keys)
