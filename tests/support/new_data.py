"""Random tables of people, and the steps that change their features."""

from collections import Counter
from functools import partial

import pyarrow as pa
from hypothesis import settings
from hypothesis import strategies as st

import gprep
from tests.support.files import lists, named_pairs

few_examples = settings(max_examples=settings.default.max_examples // 4)
"""For properties whose every example runs several steps."""
FEATURES = "age,city,tags,emb"
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "age": pa.float64(),
        "city": pa.string(),
        "tags": pa.list_(pa.string()),
        "emb": pa.list_(pa.float32()),
        "label": pa.string(),
    }
)
SCALINGS = {
    "standard": partial(gprep.normalize, fill="mean"),
    "l1": partial(gprep.normalize, method="l1", fill=0),
    "l2": partial(gprep.normalize, method="l2"),
    "float16": partial(gprep.cast, dtype="float16"),
    "bfloat16": partial(gprep.cast, dtype="bfloat16"),
    "int8": partial(gprep.cast, dtype="int8"),
}
_NUMBERS = st.integers(-999, 999).map(lambda number: number / 7)
_PERSON = st.fixed_dictionaries(
    {
        "age": _NUMBERS,
        "city": st.sampled_from(["Oslo", "Rome", "Lima", "NA", None]),
        "tags": st.lists(st.sampled_from("abc"), max_size=2),
        "emb": st.lists(_NUMBERS, min_size=2, max_size=2),
        "label": st.sampled_from(["yes", "no", "maybe", None]),
    }
)


@st.composite
def people_tables(draw, first=0):
    """With the ids from p`first` on. The first row has every cell."""
    rows = [
        {"age": 1.5, "city": "Oslo", "tags": ["b"], "emb": [1, 2], "label": "no"},
        *draw(st.lists(_PERSON, max_size=5)),
    ]
    return pa.Table.from_pylist([row | {"id": f"p{number}"} for number, row in enumerate(rows, first)], SCHEMA)


def scale(dataset, steps):
    """A dataset records only the last of several casts in a row, so the others are left out."""
    for name, following in zip(steps, [*steps[1:], None], strict=False):
        if not all(step in SCALINGS and SCALINGS[step].func is gprep.cast for step in (name, following)):
            dataset = SCALINGS[name](dataset)
    return dataset


def contents(dataset):
    """The nodes and the edges of a plain graph, by original ids and in no order."""
    graph = dataset[0]
    rows = zip(named_pairs(graph), *(values for _, values in sorted(lists(graph.edge).items())), strict=True)
    marks = "is_reverse" in graph.edge
    return set(lists(graph.node)["orig_id"]), Counter(row[:1] + row[2:] if marks else row for row in rows)
