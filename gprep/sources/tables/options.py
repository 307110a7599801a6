"""The options for reading users' files, each with its flag. docs/tables.md says what they mean.

The command line imports this to make its flags, so it must stay light.
"""

from typing import Annotated, Any, Literal, NamedTuple, TypedDict

Chosen = str | int | None
"""A column, by its name or by its position from 0."""
Several = str | list[str | int] | None
"""A list, or its items between commas."""


class Flag(NamedTuple):
    """`metavar` also says what the flag takes: nothing if it is empty, and several values if it ends in "..."."""

    metavar: str
    help: str


class _TableOptions(TypedDict, total=False):
    nodes: Annotated[Any, Flag("[TYPE=]FILE...", "Table of features, labels and splits. Repeat it for more parts.")]
    node_id: Annotated[Chosen, Flag("COLUMN", "The node table's column of ids.")]
    label: Annotated[Chosen | Several, Flag("A,B...", "The columns of labels in the table of nodes or graphs.")]
    features: Annotated[Several, Flag("A,B...", "The columns of feat; text is one-hot.  [default: a node's numbers]")]
    categories: Annotated[Several, Flag("A,B...", "Columns to store as codes, with their names.")]
    drop: Annotated[Several, Flag("A,B...", "Columns to leave out.")]
    time: Annotated[Chosen, Flag("COLUMN", "Column of times: integers or dates.")]
    missing_nodes: Annotated[
        Literal["error", "drop", "add"] | None, Flag("error|drop|add", "What to do if an edge's node has no row.")
    ]

    delimiter: Annotated[str | None, Flag("CHAR", "What separates cells: a character, 'tab' or 'space'.")]
    header: Annotated[bool | None, Flag("", "Whether the first row names the columns.")]
    quotes: Annotated[bool | None, Flag("", "Whether double quotes enclose cells, or are part of the text.")]
    skip_rows: Annotated[int | None, Flag("N", "Lines to skip at the top.")]
    comment: Annotated[str | None, Flag("MARKS", "Marks that start a comment line; '' for none.  [default: #%]")]
    decimal: Annotated[Literal[".", ","] | None, Flag(".|,", "The decimal mark.")]
    encoding: Annotated[str | None, Flag("CODEC", "The encoding of text, such as cp1252.  [default: utf-8]")]
    na: Annotated[Several, Flag("A,B...", "Words that mean a missing value; '' to keep NA as a name.")]
    time_format: Annotated[str | None, Flag("FORMAT", "The form of dates that are not ISO, such as '%d/%m/%Y'.")]
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None,
        Flag("s|ms|us|ns", "Read times that are numbers as dates: the unit since 1970."),
    ]


class _EdgeOptions(TypedDict, total=False):
    src: Annotated[Chosen, Flag("COLUMN", "Column of sources: its name, or its position from 0.")]
    dst: Annotated[Chosen, Flag("COLUMN", "Column of destinations.")]
    relation: Annotated[Chosen, Flag("COLUMN", "Column of relations, as in a knowledge graph.")]
    src_type: Annotated[str | None, Flag("NAME", "Node type of the sources. Each type has its own ids.")]
    dst_type: Annotated[str | None, Flag("NAME", "Node type of the destinations.")]
    edge_type: Annotated[str | None, Flag("NAME", "Name of the edge type.  [default: to]")]
    reverse: Annotated[str | None, Flag("NAME", "Also make the reverse edge type, under this name.")]
    edges: Annotated[str | None, Flag("MEMBER", "The array of an .npz file that holds the edges.")]
    edges_in: Annotated[
        Literal["rows", "columns"] | None, Flag("rows|columns", "Whether an array's rows or columns are edges.")
    ]


class AppendOptions(_EdgeOptions, _TableOptions, total=False):
    pass


class AttachOptions(_TableOptions, total=False):
    graphs: Annotated[Any, Flag("FILE...", "Table with a row for each graph of a collection.")]
    node_attr: Annotated[
        dict[str, Any], Flag("NAME=ARRAY", "Attach a file, or a member of the .npz file, with a row per node.")
    ]
    edge_attr: Annotated[dict[str, Any], Flag("NAME=ARRAY", "Attach an array with a row per edge.")]
    split: Annotated[dict[str, Any], Flag("NAME=FILE", "Attach a split: node ids or a mask, or a table of edges.")]


class FileOptions(AppendOptions, AttachOptions, total=False):
    """How to read a user's files. What is left out is worked out from the files, or asked for."""

    split_column: Annotated[Chosen, Flag("COLUMN", "Column that puts each edge in train, valid or test.")]
    graph_id: Annotated[Chosen, Flag("COLUMN", "Column that says which graph of a collection a row is in.")]
    node_type_column: Annotated[Chosen, Flag("COLUMN", "The node table's column of types.")]
    edge_type_column: Annotated[Chosen, Flag("COLUMN", "The edge table's column of types.")]
    relabel: Annotated[bool, Flag("", "Number the nodes from 0 without gaps, and keep their ids as orig_id.")]
    string_ids: Annotated[bool, Flag("", "Read ids as text, even those that look like numbers.")]
    num_nodes: Annotated[int | None, Flag("N", "Number of nodes.  [default: largest id + 1]")]
    smiles: Annotated[Chosen, Flag("COLUMN", "Column of SMILES. Each row becomes a molecule, with OGB's features.")]
    skip_invalid: Annotated[bool, Flag("", "Leave out rows with no valid SMILES, and keep row numbers as orig_id.")]


OF_ALL_FILES = ("delimiter", "quotes", "comment", "decimal", "encoding", "na", "time_format", "time_unit")
"""These hold for every file. The other options of text describe the edges' file alone."""


def flag_of(option: str) -> str:
    return f"--{option.replace('_', '-')}"
