"""A question's options and its gold answer, as sources write them."""

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase as LETTERS

from common.data.records import parse_json
from common.data.rows import NeedsSetting, is_blank, shown
from common.grading.open_answer import find_boxes

_LABELLED = re.compile(r"\(?([A-Z])(?:[.．:：)]\s+|[．:：)]|\.(?![A-Z]\.))(\S.*)", re.DOTALL)
_LEAD = r"(?:option|choice|answer|the answer is)\s*:?\s+"
_LETTER = re.compile(rf"(?i)(?:{_LEAD})?[(\[]?([a-z])[)\]]?[.:]?")
_ANNOUNCED = re.compile(r"(?i)(?:the )?(?:final )?answer(?: is\b:?| ?[:：]) *(\S.*?)\.?")
_SEVERAL_LETTERS = re.compile(r"\(?[A-Z]\)?(?:(?:[\s,;&/]|and)+\(?[A-Z]\)?)+")
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_NUMPY_TEXTS = re.compile(rf"\[(?:(?:{_QUOTED})\s*+)++\]")
_WRAPPED = re.compile(r"\$([^$]+)\$|\\text(?:bf)?\{([^{}]+)\}")


class SeveralAnswers(ValueError):
    pass


def parse_list(text: str) -> list[object] | None:
    """A list that was written into a cell as JSON or by Python's `repr`. Nothing is evaluated."""
    if not ((text := text.strip()).startswith("[") and text.endswith("]")):
        return None
    with suppress(ValueError, RecursionError):
        return list(parse_json(text))
    if _NUMPY_TEXTS.fullmatch(text):
        # NumPy writes no commas, and Python would join the texts into one.
        text = f"[{', '.join(re.findall(_QUOTED, text))}]"
    errors = SyntaxError, ValueError, TypeError, RecursionError, MemoryError
    # LaTeX that was typed by hand is full of escapes that Python does not know.
    with suppress(*errors), warnings.catch_warnings(action="ignore"):
        if isinstance(tree := ast.parse(text, mode="eval").body, ast.List):
            lines = text.encode().splitlines()
            return [_as_written(item, lines) for item in tree.elts]
    return None


def _as_written(item: ast.expr, lines: Sequence[bytes]) -> object:
    if isinstance(value := ast.literal_eval(item), int | float):
        return lines[item.lineno - 1][item.col_offset : item.end_col_offset].decode()
    return "None" if value is None else value


def parse_options(options: object) -> tuple[str, ...]:
    """The texts without their letters. There are none for an open question."""
    if isinstance(options, str) and (listed := parse_list(options)) is not None:
        options = listed
    if isinstance(options, dict):
        by_letter = {str(key).strip("(). ").upper(): text for key, text in options.items()}
        if sorted(by_letter) == list(LETTERS[: len(options)]):
            options = without_unused([by_letter[letter] for letter in sorted(by_letter)])
    elif isinstance(options, list):
        options = options[: len(without_unused(options)) or None]
    if is_blank(options) or options == []:
        return ()
    if not (isinstance(options, list) and all(isinstance(o, str | int | float) for o in options)):
        wanted = 'a list of texts, such as ["3", "4"]'
        raise ValueError(f"the options must be {wanted}, not {shown(options)}")
    if not 2 <= len(options) <= len(LETTERS):
        raise ValueError(f"a question needs 2 to {len(LETTERS)} options, not {len(options)}")
    texts = ["" if is_blank(text) else str(text).strip() for text in options]
    if not any(texts):
        # They are in the picture, under their letters.
        return tuple(LETTERS[: len(texts)])
    labelled = [match for text in texts if (match := _LABELLED.fullmatch(text))]
    # Only letters that run through all the options are labels. "A. Lincoln" alone is a name.
    if "".join(match[1] for match in labelled) == LETTERS[: len(texts)]:
        return tuple(match[2] for match in labelled)
    return tuple(texts)


def without_unused(cells: Sequence[object]) -> list[object]:
    """A table has as many option columns as its longest question needs."""
    used = max((n for n, cell in enumerate(cells, start=1) if not is_blank(cell)), default=0)
    return ["" if cell is None else cell for cell in cells[:used]]


def parse_gold(gold: object, options: tuple[str, ...]) -> str:
    """The letter for `B`, `b`, `(B)`, `\\boxed{B}` or the option's text; or an open answer."""
    if isinstance(gold, list) and len(gold) == 1:
        gold = gold[0]
    if isinstance(gold, list | dict | bytes):
        raise ValueError(f"the gold answer {shown(gold)} is not one text or number")
    if is_blank(gold) or gold == "?" or not (options or unwrap(str(gold))):
        raise ValueError("it has no gold answer")
    if not options:
        return unwrap(str(gold))
    if not isinstance(gold, str) and position_in(gold, options) is not None:
        raise ambiguous_number(gold)
    written = str(gold).strip()
    if len(named := _named_by(written, options) or _named_by(unwrap(written), options)) == 1:
        return named.pop()
    if named:
        either = " or ".join(sorted(named))
        raise ValueError(f"the gold answer {shown(gold)} could be {either}. Give its capital")
    if _SEVERAL_LETTERS.fullmatch(written):
        raise SeveralAnswers(f"the gold answer {shown(gold)} names several options")
    letters = f"a letter from A to {LETTERS[len(options) - 1]}"
    raise ValueError(f"the gold answer {shown(gold)} is neither {letters} nor an option's text")


def _named_by(gold: str, options: tuple[str, ...]) -> set[str]:
    texts = dict(zip(LETTERS, options, strict=False))
    if gold in texts:
        return {gold}
    named = {letter for letter, text in texts.items() if text == gold}
    if (letter := letter_in(gold)) in texts:
        named.add(letter)
    if (match := _LABELLED.fullmatch(gold)) and texts.get(match[1]) == match[2]:
        named.add(match[1])
    words = gold.casefold().split()
    return named or {key for key, text in texts.items() if unwrap(text).casefold().split() == words}


def letter_in(gold: str) -> str | None:
    return match[1].upper() if (match := _LETTER.fullmatch(gold)) else None


def unwrap(gold: str) -> str:
    """The answer inside `<answer>`, `\\boxed{}` or dollars, as reward functions expect it."""
    if "<answer>" in gold:
        gold = gold.rpartition("<answer>")[2].partition("</answer>")[0]
    # The second is GSM8K's way to end a worked solution.
    gold = gold.rpartition("</think>")[2].rpartition("\n#### ")[2].strip()
    gold = stated[1] if (stated := _ANNOUNCED.fullmatch(gold.rpartition("\n")[2])) else gold
    if (boxes := find_boxes(gold)) and gold.count("\\boxed", boxes[-1].start) > 1:
        # Several in a row, as for two roots, are one answer.
        gold = boxes[-1].content
    elif boxed := _BOXED.match(gold, max(gold.rfind("\\boxed{"), 0)):
        gold = boxed[1]
    while wrapped := _WRAPPED.fullmatch(gold.strip()):
        gold = wrapped[1] or wrapped[2]
    return gold.strip()


def position_in(gold: object, options: tuple[str, ...]) -> int | None:
    """The gold answer as a number, if it could count these options from 0 or from 1."""
    match = re.fullmatch(r"(0|[1-9][0-9]?)(?:\.0)?", str(gold).strip())
    return int(match[1]) if match and options and int(match[1]) <= len(options) else None


def ambiguous_number(gold: object) -> NeedsSetting:
    cause = f"the gold answer {shown(gold)} could count from 0 or from 1, or be an option's text"
    way_out = "with dataset=file set dataset.gold_numbers to from_0, from_1 or text"
    return NeedsSetting(f"{cause}. Give the letter, or {way_out}")
