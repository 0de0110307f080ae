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
# "The area is 12", but not "it is not 12" or "it is at least 12".
_LEAD_IN = re.compile(
    r"(?:(?P<subject>(?:[A-Za-z]+,? ){1,12}?)"
    r"(?:is|are|was|were|equals|is equal to|(?:will|would|must) be|ha(?:s|ve)"
    r"|(?:ha(?:s|ve)|is|are) an? (?:value|total|length|height|area|volume|measure) of):? "
    r"(?:about |approximately |exactly )?"
    # A Chinese subject ends in a word for a quantity, so that no modal or bound follows it.
    r"|(?:(?![不没非未否错或]|可能|也许|至[少多]|最[少多]|如果|假设)[\u4e00-\u9fff]){0,19}(?<!最)"
    r"[案果值数量度积长宽高径离和差商率比角价间速重龄共它这](?:应该?|就|大?约)?(?:是|为|等于) ?)"
    r"(?=[-$*(\\\d√π])"
)
# What may come before the subject and leave the sentence asserted.
_OPENER = (
    r"(?:.* )?(?:so|thus|therefore|hence),? |no, "
    r"|(?:then|now|here|finally|clearly|probably|actually|however|well|yes|and|but),? "
    r"|(?:since|because|as|in|on|from|by|for|to|with|when|after|based|given|rounded|overall"
    r"|altogether|at(?! least| most)|(?!nothing)\w+ing)\b[^,]*(?:, | (?=there |the \w+ $))"
    r"|it (?:is (?:clear|evident|obvious|true)|follows) that "
    r"|(?:I|we|you) (?:can )?(?:think|believe|see|find|found|get|know|count|conclude) (?:that )?"
)
# A verb outside a relative clause begins another claim: "it is seven or it is 12".
_IN_SUBJECT = (
    r"(?:(?:that|which|who) \w+ (?:not )?|(?!(?:is|are|was|were|do|does|did|cannot|never|maybe"
    r"|perhaps|possibly|might|(?-i:may)|could) |not $|at (?:least|most) $)\w+,? )"
)
_NAME = r"(?!(?:the|it|there|that|^I|we|you|or|n?either|no(?:t|ne|body|thing)?|doubt\w*) )"
_SUBJECT = re.compile(
    rf"(?:{_OPENER})*(?:(?:it|there|that|we|you|I) "
    rf"|(?:the|its|their|his|her|my|our|this) (?!wrong |incorrect |false ){_IN_SUBJECT}*"
    rf"|(?:{_NAME}{_IN_SUBJECT})+(?:(?:of|in|on|at|for|from|above|between) {_IN_SUBJECT}+)?)",
    re.IGNORECASE,
)
# math-verify takes a small e for Euler's number, which in "2e-1" it may well be.
_SCIENTIFIC = re.compile(r"-?(?![2-9]e[-+]\d$)\d+(?:\.\d+)?e[-+]?\d+")
_SIGNS = str.maketrans({sign: f"{command} " for sign, command in COMMANDS.items()})
_REWRITES = (
    (r"^\*\*([^*]+)\*\*", r"\1"),
    (r"(?<=[\d%]) ?~ ?(?=\d)", r" \\sim "),
    (r"(?<!\\)(?:\$|\\[()\[\],;: ]|\\q?quad|~)", " "),
    (r"(?<![\\A-Za-z])(?=(?:sin|cos|tan|ln|log|exp) ?[(\d])", r"\\"),
    (r"(?<=[\w)])(?:\*\*|\^)(-\d+)|(?<=[\w)])\*\*(\d+)", r"^{\1\2}"),
    (r"(?<=\d) ?x ?(?=10\^)", "×"),
    (r" +", " "),
    (r" ?\\(?:text|mathrm) ?\{ ?\\?% ?\}| \\?%", r"\\%"),
    (r"(?<![\w.^])(\d+) (\d+)[/⁄](\d+)", r"\1\\frac{\2}{\3}"),
    (r"(?<![\w.^])(?<![_^] )(?<!frac )([\d.]+) (?=\d)", r"\1, "),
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
    if not lead_in or (lead_in["subject"] and not _SUBJECT.fullmatch(lead_in["subject"])):
        return text
    return text[lead_in.end() :] if is_asserted(text, len(text)) else text
