"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class FiboError(Exception):
    """A mistake that the user can fix. The message is one line and names the cause."""


@contextmanager
def naming(source: str) -> Iterator[None]:
    """An error inside the block says which input or file it is about."""
    try:
        yield
    except FiboError as error:
        raise FiboError(f"{source}: {error}") from None
