"""What a person watching the run sees."""

import io
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from tqdm import tqdm

SAMPLE_WIDTH = 300
LOG_EVERY_SECONDS = 10


# Its default lock is a semaphore, which a worker that is killed would leak with a warning.
tqdm.set_lock(threading.RLock())
_muted = False


def mute() -> None:
    """For every worker but the main one, which speaks for them all."""
    global _muted
    _muted = True


class _LoggedBar(tqdm):  # type: ignore[type-arg]
    """For a log file, which keeps every redraw: a whole line now and then."""

    last_line = ""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if (line := str(self)) != self.last_line:
            print(line, file=sys.stderr)
        self.last_line = line


def progress(name: str, total: int, done: int = 0, transient: bool = False) -> "tqdm[NoReturn]":
    figures = "{n_fmt}/{total_fmt} [{elapsed}, {remaining} left{postfix}]"
    if sys.stderr.isatty() and not _muted:
        layout = "{desc} {bar:16} " + figures
        return tqdm(desc=name, total=total, initial=done, leave=not transient, bar_format=layout)
    return _LoggedBar(
        desc=name,
        total=total,
        initial=done,
        disable=transient or _muted,
        mininterval=LOG_EVERY_SECONDS,
        bar_format="{desc} " + figures,
        file=io.StringIO(),  # Takes the carriage returns.
    )


def say(text: str) -> None:
    if not _muted:
        say_from_any_worker(text)


def say_from_any_worker(text: str) -> None:
    """For what the main worker cannot know."""
    # Responses and data may hold escape sequences, which a terminal would obey.
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    tqdm.write(shown.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def say_from_handler(text: str) -> None:
    """Unbuffered, since the signal may have arrived in the middle of a print."""
    if not _muted:
        os.write(2, f"\n{text}\n".encode())


def warn(text: str) -> None:
    say(f"Warning: {text}")


def show_samples(step: int, rollouts: Sequence[Mapping[str, Any]]) -> None:
    """The best and the worst paid response to the step's first question."""
    first = rollouts[0]
    group = [row for row in rollouts if row["question_id"] == first["question_id"]]
    group.sort(key=lambda row: -row["reward"])
    say(
        f"step {step}, {first['question_id']} (gold {first['gold']}): {_shorten(first['question'])}"
    )
    for row in group[:1] + group[1:][-1:]:
        say(f"  reward {row['reward']:.2f}  {_shorten(row['response'])}")


def _shorten(text: object) -> str:
    line = " ".join(str(text).split())
    half = SAMPLE_WIDTH // 2
    return line if len(line) <= SAMPLE_WIDTH else f"{line[:half]} [...] {line[-half:]}"
