"""An open question's answer without what models and datasets wrap around it."""

import re
from unicodedata import normalize

from common.grading.notation import COMMANDS, plain_maths, simplify
from common.grading.statements import braced, is_asserted

_WRAPPED = re.compile(
    r"\$\$([^$]*)\$\$|\$([^$]*)\$|\\\(((?:(?!\\\().)*)\\\)|\\\[((?:(?!\\\[).)*)\\\]"
    r"|\*\*((?:(?!\*\*).)*)\*\*|`([^`]*)`|\"([^\"]*)\""
)
_COMMAND = re.compile(r"\\(?:boxed|fbox|text|textbf|mathrm|mathbf) ?(?=\{)")
# "The area is 12", but not "it is not 12", "it is at least 12" or "it is 3 or it is 12".
_LEAD_IN = re.compile(
    r"(?:(?!(?i:no|none|neither|nothing)\b)(?:[A-Za-z]+,? ){1,12}?(?<!not )(?<!never )"
    r"(?:is|are|was|were|equals|is equal to|(?:will|would|must) be|ha(?:s|ve)"
    r"|(?:ha(?:s|ve)|is|are) an? (?:value|total|length|height|area|volume|measure) of):? "
    r"(?:about |approximately |exactly )?|[\u4e00-\u9fff]{1,20}(?<![不非])(?:是|为|等于) ?)"
    r"(?=[-$*(\\\d√π])"
)
# math-verify takes a small e for Euler's number, which in "2e-1" it may well be.
_SCIENTIFIC = re.compile(r"-?(?![2-9]e[-+]\d$)\d+(?:\.\d+)?e[-+]?\d+")
_SIGNS = str.maketrans({sign: f"{command} " for sign, command in COMMANDS.items()})
_REWRITES = (
    (r"^\*\*([^*]+)\*\*", r"\1"),
    (r"(?<!\\)(?:\$|\\[()\[\],;: ]|\\q?quad|~)", " "),
    (r"(?<![\\A-Za-z])(?=(?:sin|cos|tan|ln|log|exp) ?[(\d])", r"\\"),
    (r"(?<=[\w)])(?:\*\*|\^)(-\d+)|(?<=[\w)])\*\*(\d+)", r"^{\1\2}"),
    (r"(?<=\d) ?x ?(?=10\^)", "×"),
    (r" +", " "),
    # math-verify adds any two numbers that stand side by side, as it rightly does in 1\frac12.
    (r"(?<![\w.^])(\d+) (\d+)[/⁄](\d+)", r"\1\\frac{\2}{\3}"),
    (r"(?<![\w.^])(?<![_^] )(?<!frac )([\d.]+) (?=\d)", r"\1, "),
    (r"((?<![\w^])\d+|\)) ?(?=(?:\\left)?[(\[](?:[\d/{} ]|\\d?frac|\\right)+[)\]])", r"\1·"),
    (r"\)(?=\d)", ")·"),
)


def bare_answer(text: str) -> str:
    text = " ".join(simplify(text).split())
    while (inner := _unwrap(text).strip()) != text:
        text = inner
    return text


def to_latex(answer: str) -> str:
    """math-verify reads LaTeX, and models also write Unicode signs, `sqrt(2)` and `$5$ cm`."""
    if _SCIENTIFIC.fullmatch(answer):
        return answer.upper()
    answer = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda power: f"^{{{normalize('NFKC', power[0])}}}", answer)
    answer = re.sub("[¼-¾⅐-⅞]", lambda part: f" {normalize('NFKC', part[0])}", answer)
    answer = plain_maths(simplify(answer))
    for pattern, replacement in _REWRITES:
        answer = re.sub(pattern, replacement, answer)
    return " ".join(answer.replace("°", "^°").translate(_SIGNS).split())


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
    return text[lead_in.end() :] if lead_in and is_asserted(text, len(text)) else text
