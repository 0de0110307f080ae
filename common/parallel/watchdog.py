"""Names a user's code that does not return, and leaves it when the job is asked to stop."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from common.console import say_from_any_worker
from common.errors import UserError
from common.parallel.signals import Overdue, StopRequest, current_request

SECONDS_TO_WARN = 60.0
# A scheduler's SIGKILL may follow its SIGTERM after 30 s, and a checkpoint has yet to be written.
SECONDS_OF_GRACE = 5.0
SECONDS_BETWEEN_LOOKS = 0.25
# Code can swallow every interruption.
MOST_INTERRUPTIONS = 40

_WARNED_OF: set[str] = set()


class Abandoned(UserError):
    """As a `UserError` it reaches all the workers, which then save together."""

    def __init__(self, message: str, signal_number: int = 0) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextmanager
def watched(name: str, detail: str, place_of: Callable[[FrameType], str]) -> Iterator[None]:
    """The code stays in this thread, since libraries such as Math-Verify work in no other."""
    caller, request, ended = threading.get_ident(), current_request(), threading.Event()
    started, verdict = time.monotonic(), ""

    def complaint() -> str:
        place = place_of(sys._current_frames()[caller])
        return f"{name}{detail} has not returned after {time.monotonic() - started:.0f} s{place}."

    def watch() -> None:
        nonlocal verdict
        asked_at, interruptions = None, 0
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            now = time.monotonic()
            if now - started > SECONDS_TO_WARN and name not in _WARNED_OF:
                _WARNED_OF.add(name)
                say_from_any_worker(f"Warning: {complaint()} Ctrl-C saves and stops the run.")
            asked_at = asked_at or (now if request and request.signal_number else None)
            if request and asked_at and now - asked_at > SECONDS_OF_GRACE:
                verdict = verdict or complaint()
                interruptions += 1
                _interrupt(request, caller, verdict, interruptions)

    watcher = threading.Thread(target=watch, name="watchdog", daemon=True)
    watcher.start()
    try:
        try:
            with _sharing_the_gil():
                yield
        finally:
            ended.set()
            watcher.join()
    except Overdue:
        pass
    finally:
        if request:
            request.is_overdue = False
    # Also if it caught the interruption, since what it then returned is no true reward.
    if request and verdict:
        threading.Thread(target=_end_at_exit, args=(request.signal_number,), daemon=True).start()
        raise Abandoned(verdict, request.signal_number)


@contextmanager
def _sharing_the_gil() -> Iterator[None]:
    """A regular expression holds the GIL as it backtracks, but lets go for a signal's handler."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and hasattr(signal, "setitimer")):
        yield
        return
    # It stays installed, since a last tick could arrive late. SIGALRM is Math-Verify's.
    signal.signal(signal.SIGVTALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGVTALRM, False)
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_BETWEEN_LOOKS, SECONDS_BETWEEN_LOOKS / 10)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _interrupt(request: StopRequest, caller: int, verdict: str, count: int) -> None:
    if count > MOST_INTERRUPTIONS:
        say_from_any_worker(f"{verdict} The same command goes on from the last checkpoint.")
        os._exit(128 + request.signal_number)
    request.is_overdue = True
    signal.pthread_kill(caller, signal.SIGTERM)


def _end_at_exit(signal_number: int) -> None:
    """Python would wait for ever for threads that the abandoned code has left behind."""
    # No public hook runs before it joins the threads of an executor.
    while not getattr(threading, "_SHUTTING_DOWN", False):
        time.sleep(SECONDS_BETWEEN_LOOKS)
    time.sleep(SECONDS_OF_GRACE)
    os._exit(128 + signal_number)
