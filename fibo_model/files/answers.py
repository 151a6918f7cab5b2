"""Answers that are slow or cost money, kept on disk so that a job which is run again doesn't ask again."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .atomic import atomic


def remembered(folder: Path, question: Any, ask: Callable[[], Any]) -> Any:
    """`question` and the answer are JSON values. None is not kept."""
    path = folder / f"{hashlib.sha256(json.dumps(question).encode()).hexdigest()[:32]}.json"
    if path.exists():
        return json.loads(path.read_bytes())
    if (answer := ask()) is not None:
        with atomic(path) as file:
            file.write_text(json.dumps(answer))
    return answer
