"""Imported graphs as plain lists."""

import numpy as np


def pairs(graph):
    return [tuple(pair) for pair in graph.edge_index.T.tolist()]


def named_pairs(graph):
    """The edges, by the ids that they had in the file."""
    ids = np.asarray(graph.node["orig_id"]).tolist()
    return [(ids[src], ids[dst]) for src, dst in pairs(graph)]


def lists(attributes):
    return {name: np.asarray(values).tolist() for name, values in attributes.items()}


def table(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def typed_pairs(graph):
    """The edges of each type, by the ids that they had in the files."""
    ids = {name: np.asarray(graph[name].node["orig_id"]).tolist() for name in graph.node_types}
    return {
        (head, name, tail): [(ids[head][src], ids[tail][dst]) for src, dst in pairs(graph[head, name, tail])]
        for head, name, tail in graph.edge_types
    }
