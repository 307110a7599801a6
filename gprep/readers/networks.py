"""GraphML, GML, GEXF and Pajek files, which NetworkX reads whole."""

import io
import re
from typing import Any, NoReturn
from xml.parsers import expat

import networkx as nx

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.readers.inputs import Input
from gprep.readers.pajek import plain_pajek
from gprep.readers.text.records import decode

# Bytes of memory for each byte of a file. The terser the format, the more objects a byte gives.
EXPANSION = {"graphml": 40, "gexf": 40, "gml": 60, "pajek": 250}
_NAMES = {"graphml": "GraphML", "gexf": "GEXF", "gml": "GML", "pajek": "Pajek"}
_BLOCK_BYTES = 1 << 20
_OTHER_DIRECTION = {True: ("false", "undirected"), False: ("true", "directed")}
# NetworkX checks little, so a malformed file can fail in any of these ways.
_ERRORS = nx.NetworkXException, ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError


def read_network(file: Input, engine: Engine) -> Any:
    """The file's graph, in which every node and edge has the defaults that the file declares."""
    data = _whole(file, engine)
    try:
        graph = {"graphml": _graphml, "gexf": _gexf, "gml": _gml, "pajek": _pajek}[file.format](file, data)
    except DataError:
        raise
    except _ERRORS as error:
        reason = f"{error} is missing or not allowed" if isinstance(error, KeyError) else str(error).rstrip(".")
        line = _line_of(reason, data)
        place = f"{file.name}, line {line}: this" if line else file.name
        raise DataError(f"{place} cannot be read as {_NAMES[file.format]}: {reason}.") from error
    for key, items in (("node_default", graph.nodes(data=True)), ("edge_default", graph.edges(data=True))):
        if defaults := graph.graph.pop(key, None):
            for *_, attributes in items:
                attributes.update(defaults | attributes)
    return graph


def _whole(file: Input, engine: Engine) -> bytes:
    """A compressed file is refused as soon as it has proved too large."""
    blocks, what = list[bytes](), f"Reading {file.name}, which NetworkX holds whole,"
    engine.require_memory((file.size or 0) * EXPANSION[file.format], what)
    with file.open() as stream:
        while block := stream.read(_BLOCK_BYTES):
            engine.require_memory((len(blocks) * _BLOCK_BYTES + len(block)) * EXPANSION[file.format], what)
            blocks.append(block)
    return b"".join(blocks)


def _line_of(reason: str, data: bytes) -> int | None:
    """NetworkX gives a place for GML's syntax. Otherwise it quotes the value or the key that it could not take."""
    if place := re.search(r" at \((\d+), \d+\)$", reason):
        return int(place[1])
    if item := re.match(r"(node|edge) #(\d+)", reason):
        starts = [found.start() for found in re.finditer(rb"\b%b\s*\[" % item[1].encode(), data)]
        return data.count(b"\n", 0, starts[int(item[2])]) + 1 if int(item[2]) < len(starts) else None
    if value := re.search(r"'([^']+)'|no key (\S+)", reason):
        text = re.escape((value[1] or value[2]).encode())
        if found := re.search(rb"""[">']\s*%b\s*["<']""" % text, data, re.IGNORECASE):
            return data.count(b"\n", 0, found.start()) + 1
    return None


def _graphml(file: Input, data: bytes) -> Any:
    return nx.read_graphml(io.BytesIO(_checked_xml(file, data)))


def _gexf(file: Input, data: bytes) -> Any:
    graph = nx.read_gexf(io.BytesIO(_checked_xml(file, data)))
    graph.graph.pop("mode", None)
    for node, attributes in graph.nodes(data=True):
        if attributes.get("label") in (None, node):
            attributes.pop("label", None)
    if any("label" in attributes for _, attributes in graph.nodes(data=True)):
        _keep_labels_as_names(graph)
    return graph


def _gml(file: Input, data: bytes) -> Any:
    # Many published files repeat an edge without saying that they may.
    text = re.sub(r"(?m)^[^#\n]*?\bgraph\s*\[", r"\g<0> multigraph 1 ", "".join(_lines(file, data)), count=1)
    return _by_label(nx.parse_gml(text, label="id"))


def _pajek(file: Input, data: bytes) -> Any:
    lines, more = plain_pajek(file.name, _lines(file, data))
    graph = nx.parse_pajek(lines)
    for node, attributes in graph.nodes(data=True):
        del attributes["id"]
        attributes.update(more[node])
    return _by_label(graph)


def _lines(file: Input, data: bytes) -> list[str]:
    return [line.rstrip("\r\n").removeprefix("\ufeff") + "\n" for _, line in decode(file.name, 1, data)]


def _by_label(graph: Any) -> Any:
    """NetworkX names the nodes by their labels, which would merge those that share one."""
    labels = nx.get_node_attributes(graph, "label")
    if len(set(map(str, labels.values()))) < len(graph):
        _keep_labels_as_names(graph)
        return graph
    for _, attributes in graph.nodes(data=True):
        del attributes["label"]
    return nx.relabel_nodes(graph, labels)


def _keep_labels_as_names(graph: Any) -> None:
    """In these formats, a label is what a drawing shows, and no class."""
    name = "name" if not nx.get_node_attributes(graph, "name") else "label_text"
    for _, attributes in graph.nodes(data=True):
        if "label" in attributes:
            attributes[name] = str(attributes.pop("label"))


def _checked_xml(file: Input, data: bytes) -> bytes:
    """Refuse entities, and what NetworkX would leave out or refuse without a place."""
    if file.encoding:  # It is UTF-8 by now, whatever it declares.
        data = re.sub(rb"\A(\xef\xbb\xbf)?<\?xml[^>]*\?>", b"", data)
    parser, graphs, in_group = expat.ParserCreate(namespace_separator=" "), list[bool](), False

    def refuse(reason: str) -> NoReturn:
        raise DataError(f"{file.name}, line {parser.CurrentLineNumber}: {reason}")

    def check(tag: str, attributes: dict[str, str]) -> None:
        nonlocal in_group
        tag = tag.rpartition(" ")[2]
        if tag == "graph":
            if graphs and not in_group:
                refuse("a second graph begins here, but gprep reads one from a file. Save each by itself.")
            graphs.append(attributes.get("edgedefault", attributes.get("defaultedgetype")) == "directed")
        elif tag == "node":
            in_group = attributes.get("yfiles.foldertype") == "group"
            if "id" not in attributes:
                refuse("this node has no id.")
        elif tag == "edge" and graphs:
            if not attributes.keys() >= {"source", "target"}:
                refuse("this edge needs a source and a target.")
            if attributes.get("directed", attributes.get("type")) in _OTHER_DIRECTION[graphs[0]]:
                refuse("directed and undirected edges are mixed, which NetworkX does not read. Save them as one kind.")
        elif tag == "hyperedge":
            refuse("a hyperedge cannot be stored. Make it a node, with an edge to each of its ends.")

    parser.StartElementHandler = check
    parser.EntityDeclHandler = lambda name, *_: refuse(f"it declares the XML entity {name!r}; gprep expands none.")
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise DataError(
            f"{file.name}, line {error.lineno}: this is not XML: {expat.ErrorString(error.code)}."
        ) from error
    return data
