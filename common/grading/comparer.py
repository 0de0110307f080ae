"""The process in which math-verify runs. It reads a JSON pair on each line and prints 1 or 0.

math-verify's own time limit works in the main thread only, and cannot interrupt one long integer
operation. Here the system ends the whole process instead.
"""

import cmath
import json
import logging
import resource
import signal
import sys
from typing import Any, NoReturn

# Processor time, so that a busy machine grades as an idle one does.
CPU_SECONDS = 5
MEMORY_BYTES = 1 << 30
SMALL = 0.01


def serve() -> None:
    # A run that is asked to stop still grades its last step. This ends when its input closes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    import math_verify
    from latex2sympy2_extended.antlr_parser import PSParser

    # Hydra fixes ANTLR at 4.9, whose grammar lacks this token. Every percentage would then fail.
    if not hasattr(PSParser.AtomContext, "FUNC_GAMMA"):
        PSParser.AtomContext.FUNC_GAMMA = lambda _: None
    forbid_eval()
    logging.disable()
    if sys.platform == "linux":
        hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if hard_limit == resource.RLIM_INFINITY or hard_limit > MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, hard_limit))

    def parse(text: str) -> Any:
        latex = math_verify.LatexExtractionConfig(boxed_match_priority=0)
        return math_verify.parse(
            rf"\boxed{{{text}}}", [latex], extraction_mode="first_match", parsing_timeout=None
        )

    print("ready", flush=True)
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        gold, answer = map(parse, json.loads(line))
        is_same = math_verify.verify(gold, answer, timeout_seconds=None)
        print(int(is_same and not differ_in_small(gold[0], answer[0])), flush=True)


def differ_in_small(gold: Any, answer: Any) -> bool:
    """math-verify rounds to six decimals, where 1.6e-19 is the same as 9.1e-31."""
    try:
        # Only the right side of "x = 2" is its value, not that of "3x = 6".
        values = (s.rhs if s.is_Equality and s.lhs.is_Symbol else s for s in (gold, answer))
        wanted, given = (complex(value.doit()) for value in values)
    except (AttributeError, TypeError, ValueError, OverflowError):
        return False
    return 0 < abs(wanted) < SMALL and not cmath.isclose(wanted, given, rel_tol=1e-3)


def forbid_eval() -> None:
    """SymPy reads any text that reaches it, even the digits of a number, with Python's eval."""
    # simplify() imports this late, and the module reads the names of its own units in that way.
    import sympy.physics.units
    from sympy.parsing import sympy_parser

    def refuse(*_: object) -> NoReturn:
        raise ValueError("An answer is never run as code.")

    def read_number(text: str, *_: object, **__: object) -> Any:
        return sympy.Integer(int(text)) if text.lstrip("-").isdecimal() else sympy.Float(text)

    sympy_parser.eval_expr, sympy_parser.parse_expr = refuse, read_number


if __name__ == "__main__":
    serve()
