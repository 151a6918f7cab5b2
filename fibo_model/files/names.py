"""Names of files that hold on every system."""

import re

from ..errors import FiboError

RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)  # names of Windows devices
MAX_BYTES = 200


def check_file_name(name: str, suffix: str) -> str:
    """The name as it was asked for, without its suffix. One that would have to be changed is refused."""
    name = re.sub(rf"{re.escape(suffix)}$", "", name.strip(), flags=re.IGNORECASE)
    if match := re.search(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', name):
        raise FiboError(f"A file's name can't have {match[0]!r} in it, as {name[:60]!r} does.")
    if not name or name.startswith(".") or RESERVED.match(name) or len(name.encode()) > MAX_BYTES:
        raise FiboError(f"{name[:60]!r} can't name a file: it is empty, hidden, too long, or reserved on Windows.")
    return name
