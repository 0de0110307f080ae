"""What the sentences of a `shapes` rationale claim, and whether the picture bears them out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from common.data.scenes import COLOURS, ROWS, SHAPES, Scene

_COLOUR, _SHAPE, _ROW = ("|".join(words) for words in (COLOURS, SHAPES, ROWS))
_NUMBER = r"[0-9]{1,3}"
_CALCULATION = rf"({_NUMBER}) ([+-]) ({_NUMBER}) = ({_NUMBER})"
_FORMS = {
    "count": rf"I count ({_NUMBER}) (?:({_COLOUR}) shape|({_SHAPE}))s?",
    "result": rf"(?:Together that is|The difference is) {_CALCULATION}",
    "row": rf"The ({_SHAPE}) is in the ({_ROW}) row",
    "other": rf"The other shape in that row is a ({_SHAPE})",
    "colour": rf"That ({_SHAPE}) is ({_COLOUR})",
    "every": rf"Every shape is ({_COLOUR})",
    "excluded": rf"That rules out ({_NUMBER}|{_COLOUR})",
    "guess": rf"It looks like ({_NUMBER}|{_COLOUR})",
    "calculation": rf"Let me check by (?:adding|subtracting): {_CALCULATION}",
    "row_has": rf"Let me check: the ({_ROW}) row has a ({_COLOUR}) ({_SHAPE})",
    "all": rf"Let me check: all ({_NUMBER}) shapes are ({_COLOUR})",
    "plan": r"First I will (?:count|locate|name) [a-z ]+",
}
_FACT = re.compile(rf"\d|\b(?:{_COLOUR}|{_SHAPE}|{_ROW})", re.IGNORECASE)


@dataclass(frozen=True)
class Claim:
    form: str
    """A key of `_FORMS`, or "garbled" for talk of the picture in any other form."""
    words: tuple[str, ...] = ()
    about: tuple[str, ...] = ()
    """What "that row" refers to: the shape and the row that were last named together."""


def read_claims(reasoning: str) -> Iterator[Claim]:
    about: tuple[str, ...] = ()
    for sentence in " ".join(reasoning.split()).split("."):
        matches = ((form, re.fullmatch(rule, sentence.strip())) for form, rule in _FORMS.items())
        form, match = next(((form, match) for form, match in matches if match), ("garbled", None))
        words = tuple(filter(None, match.groups())) if match else ()
        about = words if form == "row" else about
        if match or _FACT.search(sentence):
            yield Claim(form, words, about)


def is_true(claim: Claim, scene: Scene, answer: str) -> bool:
    """`answer` is the right option's text."""
    items = [(ROWS[item.row], item.colour, item.shape) for item in scene]

    def count(*words: str) -> int:
        return sum(set(words) <= set(item) for item in items)

    match claim.form, claim.words, claim.about:
        case "count", (number, word), _:
            return count(word) == int(number)
        case "result" | "calculation", (left, sign, right, result), _:
            return int(left) + int(sign + right) == int(result)
        case "row" | "row_has", words, _:
            return count(*words) > 0
        case "other", (shape,), (anchor, row):
            return sorted(item[2] for item in items if row in item) == sorted([anchor, shape])
        case "colour", words, about:
            return count(*words, *about[1:]) > 0
        case "every", (colour,), _:
            return count(colour) == len(items)
        case "all", (number, colour), _:
            return count(colour) == len(items) == int(number)
        case "excluded" | "guess", (option,), _:
            return (option == answer) == (claim.form == "guess")
    return claim.form == "plan"
