"""An open question's answer without what models and datasets wrap around it."""

import re

from common.grading.notation import simplify
from common.grading.statements import braced

_WRAPPED = re.compile(
    r"\$\$([^$]*)\$\$|\$([^$]*)\$|\\\(((?:(?!\\\().)*)\\\)|\\\[((?:(?!\\\[).)*)\\\]"
    r"|\*\*((?:(?!\*\*).)*)\*\*|`([^`]*)`|\"([^\"]*)\""
)
_COMMAND = re.compile(r"\\(?:boxed|fbox|text|textbf|mathrm|mathbf) ?(?=\{)")
# "The area is 12", but not "it is not 12" or "it is 3 or it is 12".
_LEAD_IN = re.compile(r"(?:[A-Za-z]+,? ){1,12}?(?:is|are|equals):? (?=[-$*(\\\d√π])")
_DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[()\[\]])")
_ROOT = re.compile(r"√ ?(?:(\d+(?:\.\d+)?|[A-Za-z])|\(([^()]*)\)|(?=\{))")
# math-verify drops a closing unit, but not one with a power. "2m^2" may be algebra.
_POWER_OF_UNIT = re.compile(r"(?<=[\d} ])([cdkm]m|ft|in|yd|units?|(?<=\d )m)\^\{?[23]\}?$")
# math-verify takes a small e for Euler's number, which in "2e-1" it may well be.
_SCIENTIFIC = re.compile(r"-?(?![2-9]e[-+]\d$)\d+(?:\.\d+)?e[-+]?\d+")
_SIGNS = str.maketrans(
    {
        "π": r"\pi ",
        "×": r"\times ",
        "·": r"\cdot ",
        "÷": r"\div ",
        "°": r"^\circ ",
        "²": "^2",
        "³": "^3",
        "≤": r"\le ",
        "≥": r"\ge ",
        "∞": r"\infty ",
    }
)


def bare_answer(text: str) -> str:
    text, previous = " ".join(simplify(text).split()), None
    while text != previous:
        previous = text
        text = _unwrap(text).strip()
    return text


def to_latex(answer: str) -> str:
    """math-verify reads LaTeX, and models also write Unicode signs and `$5$ cm`."""
    answer = re.sub(r"^\*\*([^*]+)\*\*", r"\1", answer)
    if _SCIENTIFIC.fullmatch(answer):
        return answer.upper()
    answer = _ROOT.sub(_root, _DELIMITER.sub(" ", answer))
    return _POWER_OF_UNIT.sub(r"\1", " ".join(answer.translate(_SIGNS).split()))


def _root(root: re.Match[str]) -> str:
    content = root[1] or root[2]
    return rf"\sqrt{{{content}}}" if content else r"\sqrt"


def _unwrap(text: str) -> str:
    # "0.333..." is another number than 0.333, and "\right." is a bracket.
    if text.endswith(".") and not text.endswith(("..", r"\right.")):
        return text[:-1]
    if wrapped := _WRAPPED.fullmatch(text):
        return wrapped[wrapped.lastindex or 0]
    if command := _COMMAND.match(text):
        argument = text[command.end() :]
        if argument.endswith("}") and braced(argument) == argument:
            return argument[1:-1]
    lead_in = _LEAD_IN.match(text)
    return text[lead_in.end() :] if lead_in else text
