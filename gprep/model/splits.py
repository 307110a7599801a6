"""The names of splits, and of the fields of a split of links."""

PARTS = ("train", "valid", "test")
TRAIN = PARTS[0]
EDGE_TYPE = "edge_type"
"""The field with the relation's name in each row. Beside it, `head_neg` and `tail_neg` are the two ends of pairs."""
LINK_FIELDS = (
    *("edge", "edge_neg", "source_node", "target_node", "target_node_neg"),
    *("head", "tail", "head_neg", "tail_neg"),
)
"""The fields that hold node ids, by OGB's names."""
