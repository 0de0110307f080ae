"""Whether two answers to an open question are the same, however each is written."""

import json
import os
import re
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from subprocess import PIPE, Popen

from common.console import warn
from common.grading.expression import bare_answer, to_latex
from common.grading.units import read_quantity

_WORDS = re.compile(r"[^\W\d_]+(?:[ ']+[^\W\d_]+)*")
# Times, ranges and dates. As arithmetic, 3:30 would equal 1:10, and 18-24 would equal 25-31.
_IN_A_ROW = re.compile(
    r"\d\d?(?::\d\d)+|[\d.]+(?:\\?%)?(?: ?(?:-|\\sim) ?[\d.]+(?:\\?%)?)+|\d+/\d+/\d+"
)


def matches_gold(gold: str, answer: str) -> bool:
    """The order counts: the gold `3` takes `2x + 1 = 3`, but not the other way round."""
    return bool(_verdict(gold, answer))


def _verdict(gold: str, answer: str) -> bool | None:
    """None where the comparison takes too long."""
    gold, answer = to_latex(bare_answer(gold)), to_latex(bare_answer(answer))
    if gold.casefold() == answer.casefold():
        return bool(gold)
    # As products of variables, "listen" would equal "silent", and the order ABC the order CBA.
    if _WORDS.fullmatch(gold) and _WORDS.fullmatch(answer):
        return False
    (gold_value, gold_unit), (value, unit) = read_quantity(gold), read_quantity(answer)
    if not unit.agrees_with(gold_unit):
        return False
    if _IN_A_ROW.fullmatch(gold_value) and _IN_A_ROW.fullmatch(value):
        return _numbers(gold_value) == _numbers(value)
    # What looks like a unit may be a variable, so the whole texts get their turn too.
    verdict = _compare(to_latex(gold_value), to_latex(value))
    return _compare(gold, answer) if verdict is False else verdict


def _numbers(text: str) -> list[str]:
    numbers = re.findall(r"[\d.]+", text)
    return [n.strip("0").rstrip(".") if "." in n else n.lstrip("0") for n in numbers]


def count_different(answers: Iterable[str]) -> int:
    """An answer that is too slow on its own meets no other, so it costs one time-out at most."""
    # "3 balls" matches both "3 red balls" and "3 blue balls", so the fullest units go first.
    stated, kinds = sorted(set(answers), key=lambda text: (-_detail(text), text)), list[str]()
    slow = [answer for answer in stated if len(stated) > 1 and _verdict("0", answer) is None]
    for answer in stated:
        ways = (_verdict(answer, k) if (v := _verdict(k, answer)) is False else v for k in kinds)
        if answer not in slow and not any(ways):
            kinds.append(answer)
    return len(kinds) + len(slow)


def _detail(answer: str) -> int:
    _, unit = read_quantity(to_latex(bare_answer(answer)))
    return len("".join(unit))


class _Comparer:
    """Our end of comparer.py, which starts when first needed and again after it was ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Popen[bytes] | None = None

    def ask(self, gold: str, answer: str) -> bool | None:
        """None if the pair ended the process, or would have."""
        with self._lock:
            reply = b""
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                reply = self._exchange(json.dumps([gold, answer]).encode() + b"\n")
            finally:
                # Also after an interrupt, or the late reply would be taken for the next pair's.
                if not reply and self._process:
                    self._process.kill()
                    with suppress(BrokenPipeError):
                        self._process.communicate()
            return {b"true\n": True, b"false\n": False}.get(reply)

    def _start(self) -> None:
        # -P keeps this folder's modules from hiding the libraries' own.
        command = [sys.executable, "-P", str(Path(__file__).with_name("comparer.py"))]
        self._process = Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
        if self._exchange(b"") != b"ready\n":
            raise RuntimeError("math-verify, which grades open questions, did not start.")

    def _exchange(self, line: bytes) -> bytes:
        assert self._process and self._process.stdin and self._process.stdout
        self._process.stdin.write(line)
        self._process.stdin.flush()
        return self._process.stdout.readline()


# By process id, since a forked worker must not share its parent's pipes.
_comparers: dict[int, _Comparer] = {}


@lru_cache(maxsize=1 << 16)
def _compare(gold: str, answer: str) -> bool | None:
    verdict = _comparers.setdefault(os.getpid(), _Comparer()).ask(gold, answer)
    if verdict is None:
        warn(f"Comparing {answer[:80]} with {gold[:80]} took too long, so they count as different.")
    return verdict
