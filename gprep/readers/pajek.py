"""A Pajek file in the one form that NetworkX reads rightly.

It would merge vertices that share a label, take all edges for the kind of the first section, and read lists as pairs.
"""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from gprep.errors import DataError
from gprep.readers.cells import is_number
from gprep.readers.problems import quoted

_CELL = re.compile(r'"([^"]*)"|(\S+)')
_DIRECTED = {"*arcs": True, "*arcslist": True, "*matrix": True, "*edges": False, "*edgeslist": False}
MAX_UNLISTED = 1 << 20


def plain_pajek(name: str, lines: list[str]) -> tuple[list[str], dict[str, dict[str, Any]]]:
    """Lines that list every vertex by its number and then all edges, and the attributes that they leave out."""
    vertices: dict[str, list[str]] = {}
    edges: list[tuple[bool, list[str]]] = []
    section, relation, row, first_mode = "", list[str](), 0, None
    for number, line in enumerate(lines, 1):
        cells = [bare or enclosed for enclosed, bare in _CELL.findall(line)]
        if not cells or cells[0].startswith("%"):
            continue
        try:
            if cells[0].startswith("*"):
                section, row = cells[0].casefold(), 0
                relation = ["relation", cells[-1].lstrip(":")] if cells[1:] and cells[1].startswith(":") else []
                if section == "*vertices" and not vertices:
                    vertices, first_mode = _vertices(cells, len(lines))
                elif section not in _DIRECTED and (section != "*network" or vertices):
                    raise ValueError("gprep reads one network, with its vertices, arcs and edges. Save that by itself")
            elif section == "*vertices":
                vertices[_known(cells[0], vertices)] = cells[1:]
            elif section in _DIRECTED:
                row += 1
                for src, dst, *rest in _edges(section, cells, row, first_mode or 0):
                    rest = rest if rest and is_number(rest[0]) else ["1" if rest or relation else "", *rest]
                    ends = [_known(src, vertices), _known(dst, vertices)]
                    edges.append((_DIRECTED[section], [*ends, *rest[:1], *relation, *rest[1:]]))
            else:
                raise ValueError("*Vertices must come first")
        except ValueError as error:
            raise DataError(f"{name}, line {number}: {quoted(line.strip())} cannot be read: {error}.") from error
    any_arcs = any(directed for directed, _ in edges)
    plain = [f"*vertices {len(vertices)}", *(f"{vertex} {vertex}" for vertex in vertices)]
    plain.append("*arcs" if any_arcs else "*edges")
    for directed, (src, dst, *rest) in edges:
        plain.append(shlex.join([src, dst, *rest]))
        if any_arcs and not directed and src != dst:
            plain.append(shlex.join([dst, src, *rest]))
    return plain, {vertex: _attributes(int(vertex), cells, first_mode) for vertex, cells in vertices.items()}


def _vertices(cells: list[str], lines: int) -> tuple[dict[str, list[str]], int | None]:
    """In a network of two modes, a second number says how many vertices are of the first."""
    if len(cells) < 2 or not all(map(str.isdecimal, cells[1:3])):
        raise ValueError("the number of vertices must follow")
    if int(cells[1]) > 2 * lines + MAX_UNLISTED:
        raise ValueError(f"over {MAX_UNLISTED:,} of the vertices would be named nowhere, which is the limit")
    return {str(vertex): [] for vertex in range(1, int(cells[1]) + 1)}, int(cells[2]) if cells[2:] else None


def _known(vertex: str, vertices: dict[str, list[str]]) -> str:
    if vertex not in vertices:
        raise ValueError(f"vertex {quoted(vertex)} does not exist; they are numbered 1 to {len(vertices):,}")
    return vertex


def _edges(section: str, cells: list[str], row: int, first_mode: int) -> Iterator[list[str]]:
    if section == "*matrix":
        yield from ([str(row), str(dst), cell] for dst, cell in enumerate(cells, first_mode + 1) if float(cell))
    elif section.endswith("list"):
        yield from ([cells[0], dst] for dst in cells[1:])
    elif len(cells) < 2:
        raise ValueError("an edge needs two vertices")
    else:
        yield cells


def _attributes(vertex: int, cells: list[str], first_mode: int | None) -> dict[str, Any]:
    """A label, coordinates, a shape, and pairs of a name and a value."""
    attributes: dict[str, Any] = {"label": cells[0] if cells else str(vertex)}
    rest = cells[1:]
    while rest and is_number(rest[0]):
        attributes.setdefault("pos", []).append(float(rest.pop(0).replace(",", ".")))
    if len(rest) % 2:
        attributes["shape"] = rest.pop(0)
    attributes.update(zip(rest[::2], rest[1::2], strict=True))
    if first_mode is not None:
        attributes["bipartite"] = int(vertex > first_mode)
    return attributes
