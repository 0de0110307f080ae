"""The process in which math-verify runs. It reads a JSON pair on each line and prints the verdict.

math-verify's own time limit works in the main thread only, and cannot interrupt one long integer
operation. Here the system ends the whole process instead.
"""

import json
import logging
import re
import resource
import signal
import sys
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

# Processor time, so that a busy machine grades as an idle one does.
CPU_SECONDS = 5
MEMORY_BYTES = 1 << 30
SMALL = 0.01
MAX_EXPONENT = 10**7
_MIXED_NUMBER = re.compile(
    r"(?<![\w.^}])(\{)?(?P<whole>\d+)(?(1)\})(?: |\\!|\\text\{ ?\})*"
    r"(\{)?(?P<part>\\[dt]?frac(?: ?(?:\{ ?\d+ ?\}|\d)){2})(?(3)\})"
)


def serve() -> None:
    # A run that is asked to stop still grades its last step. This ends when its input closes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    import math_verify
    from latex2sympy2_extended import NormalizationConfig
    from latex2sympy2_extended.antlr_parser import PSParser

    # Hydra fixes ANTLR at 4.9, whose grammar lacks this token. Every percentage would then fail.
    if not hasattr(PSParser.AtomContext, "FUNC_GAMMA"):
        PSParser.AtomContext.FUNC_GAMMA = lambda _: None
    forbid_eval()
    _multiply_neighbours()
    logging.disable()
    hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if sys.platform == "linux" and not 0 <= hard_limit <= MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, hard_limit))
    # With units, it would drop the end of `2t`, `3ab` or `2\text{ million}`.
    tidying = NormalizationConfig(units=False, malformed_operators=True, nits=True)
    latex = math_verify.LatexExtractionConfig(boxed_match_priority=0, normalization_config=tidying)
    parse = partial(math_verify.parse, extraction_mode="first_match", parsing_timeout=None)
    # Each item of a set, an interval or a matrix passes through this too.
    is_near = math_verify.grader.sympy_numeric_eq
    math_verify.grader.sympy_numeric_eq = lambda gold, answer, *digits: (
        is_near(gold, answer, *digits) and not differ_in_small(gold, answer)
    )
    print("ready", flush=True)
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        texts = (_MIXED_NUMBER.sub(r"(\g<whole>+\g<part>)", text) for text in json.loads(line))
        gold, answer = (parse(rf"\boxed{{{text}}}", [latex]) for text in texts)
        is_hopeless = gold[:1] != answer[:1] and any(map(_is_vast, gold[:1] + answer[:1]))
        verdict = None if is_hopeless else math_verify.verify(gold, answer, timeout_seconds=None)
        print(json.dumps(verdict), flush=True)


def differ_in_small(gold: Any, answer: Any) -> bool:
    """math-verify rounds to six decimals and drops tiny differences, as of 1/300! and 1/302!."""
    from sympy import Float, UnevaluatedExpr

    with suppress(AttributeError, TypeError, ValueError):
        # Only the right side of "x = 2" is its value, not that of "3x = 6".
        gold, answer = (s.rhs if s.is_Equality and s.lhs.is_Symbol else s for s in (gold, answer))
        size, gap = abs(gold.doit()), (gold - answer).doit()
        if size.is_number and (gold.has(Float) or answer.has(Float)):
            return bool(size < SMALL and abs(gap) > size / 1000)
        # The unevaluated factor is a percent sign, which may be left out.
        is_apart = gap.is_zero is False or not gap.is_number
        return is_apart and gold.has(UnevaluatedExpr) == answer.has(UnevaluatedExpr)
    return False


def _is_vast(part: Any) -> bool:
    """Whether a power or a factorial has too many digits to work out. The inner ones go first."""
    if any(map(_is_vast, getattr(part, "args", ()))):
        return True
    grows = type(part).__name__ in ("Pow", "factorial") and part.args[0] not in (-1, 0, 1)
    return bool(grows and (size := abs(part.args[-1].evalf())).is_Float and size > MAX_EXPONENT)


def _multiply_neighbours() -> None:
    """The parser takes any two numbers side by side for a mixed number, so `{2}{3}` would be 5."""
    from latex2sympy2_extended.latex2sympy2 import _Latex2Sympy
    from sympy import Mul, Rational

    convert = _Latex2Sympy.convert_postfix_list

    def as_factor(parser: Any, factors: Any, index: int = 0) -> Any:
        rest = convert(parser, factors, index)
        return Mul(1, rest, evaluate=False) if index and isinstance(rest, Rational) else rest

    _Latex2Sympy.convert_postfix_list = as_factor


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
