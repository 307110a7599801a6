"""File names for users' names. Any text gives a short, safe name that no other text gives."""

import re

import xxhash

from gprep.model.names import Group

_PLAIN = re.compile(r"[a-z0-9_][a-z0-9_-]{0,47}")
_SHARD = re.compile("^shard-([0-9]+)/")


def slug(name: str) -> str:
    """`name` if it is safe on any file system; otherwise a likeness of it with a digest. Never holds a dot."""
    if _PLAIN.fullmatch(name):
        return name
    likeness = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:32].lstrip("-")
    return f"{likeness}+{xxhash.xxh3_64_hexdigest(name.encode(errors='backslashreplace'))[:10]}"


def group_path(group: Group, array: str) -> str:
    """Where an array or attribute of a node type, an edge type or the graphs goes, less its suffix."""
    if group is None:
        return f"graph/{slug(array)}"
    folder = f"nodes/{slug(group)}" if isinstance(group, str) else f"edges/{'.'.join(map(slug, group))}"
    return f"{folder}/{slug(array)}"


def split_path(scheme: str, name: str, field: str | None) -> str:
    return f"splits/{slug(scheme)}/{slug(name)}" + ("" if field is None else f".{slug(field)}")


def task_path(task: str, split: str) -> str:
    return f"tasks/{slug(task)}/{slug(split)}"


def shard_of(path: str) -> int | None:
    """The shard that keeps the file at `path`, if one does."""
    return int(match[1]) if (match := _SHARD.match(path)) else None


def shard_path(shard: int, path: str) -> str:
    """Where a shard keeps its part of the array that has, or has a part at, `path`."""
    return f"shard-{shard:05}/{_SHARD.sub('', path)}"
