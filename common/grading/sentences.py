"""Splits reasoning into sentences."""

import re
from collections.abc import Iterator

MAX_SENTENCE = 500
"""Characters. Longer runs are cut, since an encoder would ignore their ends."""

# Every repeat is bounded, so a formula that is never closed costs little and swallows nothing.
# A dollar sign opens a formula by Pandoc's rule, which tells "$x$" from "$5 and $6".
_FORMULA_OR_END = re.compile(
    r"""
    (?P<formula>
        \$\$ [^$]{1,500}+ \$\$
      | \\\[ (?:(?!\\[\[\]]).){1,500}+ \\\]
      | \\\( (?:(?!\\[()]).){1,500}+ \\\)
      | \\begin\{ (?:(?!\\(?:begin|end)\{).){1,500}+ \\end\{\w{1,20}\*?\}
      | (?<!\\) \$ (?!\s) [^$\n]{1,300}+ (?<![\s\\]) \$ (?!\d)
      | ` [^`\n]{1,300}+ `
    )
    | [\n\r]
    | [。！？；]++ [”’」』）*]*+
    | (?<![.!?…]) (?P<stop>[.!?…]++) ["'”’)\]*_]*+ (?=\s|(?<=[a-z]{2}\.)[A-Z][a-z]+\s)
    """,
    re.VERBOSE | re.DOTALL,
)
_STOP_IN_FORMULA = re.compile(r"(?<!\.)(?<!\\right)\.\s*(?:\$+|\\[\])])\Z")
_ABBREVIATION = re.compile(
    r"(?:\b(?:e\.g|i\.e|cf|vs|viz|approx|resp|Mrs?|Ms|Dr|Prof|St|Mt)|\b(?:[A-Z]\.){1,3}[A-Z])\Z"
)
_ABBREVIATION_OR_END = re.compile(
    r"\b(?:[a-z]\.[a-z]|[A-Z]|etc|al|figs?|eqs?|no|sq|cu|in|ft|yd|lbs?|oz|min|sec|hrs?|Inc|Co)\Z",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"\b(?:[Ff]igs?|[Ee]qs?|No|Rs|pp?)\Z")
_ITEM = re.compile(
    r"[\s#>*_•+-]*(?:(?i:step|option|choice) )?\(?(?:\d{1,2}|[A-Ja-j]|[IVX]{2,4})\)?"
)
_NEXT = re.compile(r"\s*+(.?)")
_PIECE = re.compile(rf"\S.{{0,{MAX_SENTENCE - 1}}}(?!\S)|\S{{{MAX_SENTENCE}}}")


def split_sentences(text: str) -> list[str]:
    """Each line, list item and sentence, with single spaces. Bare rules and fences are dropped."""
    return [
        piece
        for sentence in _cut(text)
        for piece in _PIECE.findall(" ".join(sentence.split()))
        if any(map(str.isalnum, piece))
    ]


def sentence_spans(text: str) -> list[range]:
    """Where each sentence is, without the space around it."""
    spans, start = [], 0
    for sentence in _cut(text):
        if any(map(str.isalnum, sentence)):
            first = start + len(sentence) - len(sentence.lstrip())
            spans.append(range(first, start + len(sentence.rstrip())))
        start += len(sentence)
    return spans


def _cut(text: str) -> Iterator[str]:
    start = 0
    for mark in _FORMULA_OR_END.finditer(text):
        if _ends_sentence(mark, start):
            yield text[start : mark.end()]
            start = mark.end()
    yield text[start:]


def _ends_sentence(mark: re.Match[str], start: int) -> bool:
    if not mark["formula"] and not mark["stop"]:
        return True
    ahead = _NEXT.match(mark.string, mark.end())
    following = ahead[1] if ahead else ""
    if mark["formula"]:
        return following.isupper() and bool(_STOP_IN_FORMULA.search(mark["formula"]))
    before = mark.string[max(start, mark.start() - 24) : mark.start()]
    if mark["stop"] != ".":
        # "5! = 120", "x = ? and" and "1, 2, ... 10" go on.
        return following.isupper() or bool(re.search(r"[^\W\d]{2}\Z", before))
    if _ITEM.fullmatch(before) or _ABBREVIATION.search(before):
        return False
    if following.isdigit() and _NUMBERED.search(before):
        return False
    return not (following.islower() and _ABBREVIATION_OR_END.search(before))
