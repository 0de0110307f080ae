"""Ctrl-C and SIGTERM as requests to stop at a safe point."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from common.errors import Stopped

_FAILURE_CHECKS: list[Callable[[], bool]] = []


def note_failure_check(has_failed: Callable[[], bool]) -> None:
    """A launcher also sends SIGTERM once a worker has failed, and then nothing will be saved."""
    _FAILURE_CHECKS.append(has_failed)


@dataclass
class StopRequest:
    signal_number: int = 0
    is_overdue: bool = False
    """The safe point is not coming, so the next signal interrupts."""


class Overdue(KeyboardInterrupt):
    """Of this kind, it passes through users' `except Exception` and through asyncio."""


_REQUESTS: list[StopRequest] = []


def current_request() -> StopRequest | None:
    """While SIGTERM is being deferred."""
    is_main = threading.current_thread() is threading.main_thread()
    return _REQUESTS[-1] if _REQUESTS and is_main else None


@contextmanager
def deferring_signals(on_first: Callable[[], object]) -> Iterator[StopRequest]:
    """A second Ctrl-C interrupts at once. SIGTERM never does: schedulers often send it twice."""
    request = StopRequest()

    def note(number: int, frame: object) -> None:
        if not request.signal_number:
            request.signal_number = number
            if not any(has_failed() for has_failed in _FAILURE_CHECKS):
                on_first()
        elif request.is_overdue:
            raise Overdue
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    may_handle = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, note)
        for number in (signal.SIGINT, signal.SIGTERM)
        if may_handle and signal.getsignal(number) != signal.SIG_IGN
    }
    _REQUESTS.extend([request] * (signal.SIGTERM in previous))
    try:
        yield request
    finally:
        if signal.SIGTERM in previous:
            _REQUESTS.pop()
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def raising_on_sigterm() -> Iterator[None]:
    """The first SIGTERM unwinds the stack as Ctrl-C does, so that what is open gets closed."""

    def stop(number: int, frame: object) -> None:
        signal.signal(number, lambda *_: None)
        raise Stopped("Stopped.", number)

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def die_with_parent() -> None:
    """Otherwise a killed parent would leave processes that hold the GPUs and the run's folder."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def wait() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
