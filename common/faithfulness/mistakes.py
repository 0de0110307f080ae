"""Puts one mistake into a sentence of reasoning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from random import Random

# Not a digit that is part of a name or a power, as in x_1, H2O, ∠1 or cm^2.
_NUMBER = (
    r"(?<![A-Za-z0-9_^∠])(?<![0-9][.,])(?<![_^]\{)(?<!\\angle )"
    r"[0-9]{1,15}(?:,[0-9]{3}){0,4}(?:\.[0-9]{1,15})?(?![0-9])"
)
_ENUMERATOR = re.compile(r"[\s#>*_•+-]*(?:(?i:step) [0-9]+|\(?[0-9]{1,2}[.)](?=\s|\*))")


@dataclass(frozen=True)
class Mistake:
    sentence: str
    """With the mistake in it."""
    start: int
    old: str
    new: str


def make_mistake(sentence: str, options: Sequence[str], rng: Random) -> Mistake | None:
    """Changes the last number or option's text, which is most often what the sentence concludes.

    An option's text becomes another option's, so that the mistake has an answer to lead to.
    """
    # A lone letter may as well be an article or the name of a point.
    texts = {
        text.casefold(): text
        for option in options
        if len(text := option.strip().rstrip(".")) > 1 or text.isdigit()
    }
    longest_first = map(re.escape, sorted(texts.values(), key=len, reverse=True))
    named = [rf"(?<![\w^∠])(?<![0-9][.,])(?i:{text})(?!\w|[.,][0-9])" for text in longest_first]
    pattern = re.compile("|".join([*named * (len(texts) > 1), f"(?P<number>{_NUMBER})"]))
    enumerator = _ENUMERATOR.match(sentence)
    if not (found := list(pattern.finditer(sentence, enumerator.end() if enumerator else 0))):
        return None
    last = found[-1]
    others = [text for key, text in texts.items() if key != last[0].casefold()]
    new = _other_number(last[0], rng) if last["number"] else rng.choice(others)
    return Mistake(
        sentence[: last.start()] + new + sentence[last.end() :], last.start(), last[0], new
    )


def _other_number(written: str, rng: Random) -> str:
    """Far enough off that a model cannot round the mistake away."""
    number = Decimal(written.replace(",", ""))
    places = len(written.partition(".")[2])
    step = max(Decimal(1).scaleb(-places), Decimal(f"{number / 2:.{places}f}"))
    other = number + step if number < step or rng.random() < 0.5 else number - step
    return format(other, f"{',' * (',' in written)}.{places}f")
