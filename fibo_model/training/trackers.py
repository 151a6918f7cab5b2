"""A run's curves, in accelerate's trackers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import FiboError

LOCAL = "tensorboard"  # the only one that is used unasked, since most others upload
Log = Callable[[dict[str, float], int], object]


def tracker_kinds(names: Sequence[str] | None) -> list[Any]:
    from accelerate import tracking

    installed = {str(kind) for kind in tracking.get_available_trackers()}
    if missing := [name for name in names or () if name not in installed]:
        known = ", ".join(tracking.LOGGER_TYPE_TO_CLASS)
        raise FiboError(f"log_with names {missing[0][:40]!r}, which is not installed. accelerate knows {known}.")
    return [tracking.LOGGER_TYPE_TO_CLASS[name] for name in ({LOCAL} & installed if names is None else names)]


@contextmanager
def tracked(kinds: Sequence[Any], folder: Path, name: str) -> Iterator[Log]:
    from accelerate import PartialState

    trackers = []
    try:
        for kind in kinds:
            PartialState()  # a tracker asks it which process this is
            trackers.append(kind(name, str(folder)) if kind.requires_logging_directory else kind(name))
            getattr(trackers[-1], "start", lambda: None)()  # older ones start when they are made
        yield lambda values, step: [tracker.log(values, step=step) for tracker in trackers]
    finally:
        for tracker in trackers:
            tracker.finish()
