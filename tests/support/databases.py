"""One small shop in SQL that every database takes, and the graph that it should give."""

import numpy as np

from tests.support.files import lists, pairs

SHOP = """
CREATE TABLE customers (
    id INTEGER PRIMARY KEY, email TEXT UNIQUE, age INTEGER, born DATE, referrer INTEGER REFERENCES customers (id)
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, buyer INTEGER REFERENCES customers (id), placed_at TIMESTAMP, total DECIMAL(8, 2)
);
CREATE TABLE lines (
    order_id INTEGER REFERENCES orders (id), place INTEGER, count INTEGER, PRIMARY KEY (order_id, place)
);
CREATE TABLE "re""turns; --" (
    "a ""b" INTEGER, "order" INTEGER, refund DOUBLE PRECISION, mail TEXT REFERENCES customers (email),
    FOREIGN KEY ("order", "a ""b") REFERENCES lines (order_id, place)
);
CREATE VIEW old_customers AS SELECT id, age FROM customers WHERE age > 40;
INSERT INTO customers VALUES (5, 'a@x', 30, '1994-01-01', NULL), (7, NULL, 45, NULL, NULL);
INSERT INTO customers VALUES (9, 'c@x', 50, '1974-01-01', 5);
INSERT INTO orders VALUES (1, 9, '2024-01-01 10:00:00', 10.5), (2, NULL, '2024-02-01 10:00:00', 3);
INSERT INTO lines VALUES (1, 1, 4), (1, 2, 5), (2, 1, 6);
INSERT INTO "re""turns; --" VALUES (1, 2, 0.25, 'c@x'), (2, 1, 1.5, NULL);
"""
RETURNS = 're"turns; --'
TIMES = {"time": "orders.placed_at", "static": "customers"}


def check_shop(graph):
    assert set(graph.node_types) == {"customers", "orders", "lines", RETURNS}
    forward = {
        edge_type: sorted(pairs(graph[edge_type])) for edge_type in graph.edge_types if "rev_" not in edge_type[1]
    }
    assert forward == {
        ("customers", "referrer", "customers"): [(2, 0)],
        ("orders", "buyer", "customers"): [(0, 2)],
        ("lines", "order_id", "orders"): [(0, 0), (1, 0), (2, 1)],
        (RETURNS, 'order_a "b', "lines"): [(0, 2), (1, 1)],
        (RETURNS, "mail", "customers"): [(0, 2)],
    }
    for (head, name, tail), edges in forward.items():
        assert sorted(pairs(graph[tail, f"rev_{name}", head])) == sorted((dst, src) for src, dst in edges)
    nodes = {name: lists(graph[name].node) for name in graph.node_types}
    assert {name: (own.get("orig_id"), own["feat"]) for name, own in nodes.items()} == {
        "customers": ([5, 7, 9], [[30], [45], [50]]),
        "orders": ([1, 2], [[10.5], [3]]),
        "lines": (["1,1", "1,2", "2,1"], [[4], [5], [6]]),
        RETURNS: (None, [[0.25], [1.5]]),
    }
    first, second = np.array(["2024-01-01T10", "2024-02-01T10"], "datetime64[us]").astype(int).tolist()
    assert {name: own.get("time") for name, own in nodes.items()} == {
        "customers": None,
        "orders": [first, second],
        "lines": [first, first, second],
        RETURNS: [second, first],
    }
