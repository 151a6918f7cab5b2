"""ComfyUI skips a node whose inputs haven't changed. One that saves files must run again if they are gone."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from .folders import change_stamp

MAX_REMEMBERED = 256  # for each node
Key = tuple[str, str]

_saved: defaultdict[Key, dict[Path, object]] = defaultdict(dict)
_losses: Counter[Key] = Counter()


def _key(node: Any) -> Key:
    return node.__name__, node.hidden.unique_id


def remember(node: Any, path: Path) -> None:
    """`path` is a file or a folder that this node has just saved."""
    stamps = _saved[_key(node)]
    stamps[path] = change_stamp(path)
    if len(stamps) > MAX_REMEMBERED:
        del stamps[next(iter(stamps))]


def losses(node: Any) -> int:
    """For `fingerprint_inputs`. It grows whenever something that the node saved has been removed or replaced."""
    stamps = _saved[_key(node)]
    for path in [path for path, stamp in stamps.items() if change_stamp(path) != stamp]:
        del stamps[path]
        _losses[_key(node)] += 1
    return _losses[_key(node)]
