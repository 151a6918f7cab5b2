"""Waiting for the network in a way that Cancel can end."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.1


def in_background(work: Callable[[], T], waiting: Callable[[], object]) -> T:
    """`work` runs in a thread of its own. Until it ends, `waiting` is called often, and may raise to stop the wait."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    while not wait([outcome], POLL_SECONDS).done:
        waiting()
    return outcome.result()
