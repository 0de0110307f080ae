"""Options that a source lists inside a text, each after its letter."""

import re
from itertools import pairwise
from string import ascii_uppercase as LETTERS

_MARK = r"\(?([A-Z])[.．:：)]"
_AT_LINE_START = re.compile(rf"^[ \t]*+{_MARK}", re.MULTILINE)
_AFTER_SEPARATOR = re.compile(rf"(?:^|[;；\n|])[ \t]*+{_MARK}")
_AFTER_SPACE = re.compile(rf"(?<![^\s:])(?={_MARK}(?!(?<=\.),)\s*+\S)\(?..")
# After such a word, as in "A. Vitamin B. B. Iron", a capital is a name and ends its option.
_NAMED = re.compile(r"(?i)\b(?:vitamin|hepatitis|point|plan|type|group|figure|image|line|only) $")
_HEADING = re.compile(r"(?:^|(?<=\s))(?:answer )?(?:choices?|options?) ?[:：]\Z", re.IGNORECASE)
# We-Math put a semicolon before every capital with a full stop, also the C of "∠ABC."
_STRAY_SEMICOLON = re.compile(r";(?=[A-Z]\.\s*+;)")


def split_options(text: str) -> dict[str, str]:
    """`A. 4; B. 3 C. 2` by letter, or nothing if it is no such list. Letters may be skipped."""
    text = text.strip()
    if not _rises(_AFTER_SEPARATOR.findall(text)):
        text = _STRAY_SEMICOLON.sub("", text)
    sure = list(_AFTER_SEPARATOR.finditer(text))
    if not sure or sure[0].start() or sure[0][1] != "A" or not _rises([m[1] for m in sure]):
        return {}
    marks = []
    for mark, following in zip(sure, [*sure[1:], None], strict=True):
        marks.append(mark)
        # Where letters are missing between two separators, a space may have served as one.
        end, limit = (following.start(), following[1]) if following else (len(text), "[")
        for guess in _AFTER_SPACE.finditer(text, mark.end(), end):
            own_style = mark[0].strip(";；|\n \t").replace(mark[1], guess[1])
            is_odd = guess[0] != own_style
            is_stop = _is_name(guess, text, is_odd) or (is_odd and own_style in text[guess.end() :])
            if ord(guess[1]) == ord(marks[-1][1]) + 1 and guess[1] < limit and not is_stop:
                marks.append(guess)
    texts = [option.strip("; \t\n") for option in _texts_after(marks, text)]
    # An option with no text is in the picture, under its letter.
    return {mark[1]: option or mark[1] for mark, option in zip(marks, texts, strict=True)}


def cut_options(text: str, within_lines: bool = False) -> tuple[str, tuple[str, ...]]:
    """The question without its last list of options, and those options."""
    if not (marks := _last_list(list(_AT_LINE_START.finditer(text)))):
        return _cut_from_line(text) if within_lines else (text, ())
    options, after = _texts_after(marks, text), ""
    if not any("\n" in option for option in options[:-1]):
        options[-1], _, after = options[-1].partition("\n")
    texts = (option.strip() or mark[1] for mark, option in zip(marks, options, strict=True))
    return _rejoin(text[: marks[0].start()], after), tuple(texts)


def _cut_from_line(text: str) -> tuple[str, tuple[str, ...]]:
    # From the end, since the question itself may speak of "point A."
    starts = [
        m.start() for m in _AFTER_SPACE.finditer(text) if m[1] == "A" and not _is_name(m, text)
    ]
    for start in reversed(starts[-5:]):
        listed, _, after = text[start:].partition("\n")
        while (options := split_options(listed)) and _goes_on(chr(ord(max(options)) + 1), after):
            line, _, after = after.partition("\n")
            listed += f"\n{line}"
        if len(options) > 1 and LETTERS.startswith("".join(options)):
            return _rejoin(text[:start], after), tuple(o.rstrip(",") for o in options.values())
    return text, ()


def _is_name(mark: re.Match[str], text: str, is_odd: bool = False) -> bool:
    """In "A. E. coli B. B. subtilis" it is not, so the word before it must be one that names."""
    before = text[max(0, mark.start() - 40) : mark.start()]
    word = before[:-1].rpartition(" ")[2]
    is_doubled = re.match(r"[A-Z]\. +[A-Z]\. ", text[mark.start() : mark.start() + 9])
    if not (word.isalpha() and (is_doubled or (is_odd and mark[0].endswith(".")))):
        return False
    return bool(_NAMED.search(before)) or len(re.findall(rf"\b{word} [A-Z]\.", text)) > 1


def _goes_on(letter: str, lines: str) -> bool:
    return f", {letter}: " in lines or bool((m := _AT_LINE_START.match(lines)) and m[1] == letter)


def _last_list(marks: list[re.Match[str]]) -> list[re.Match[str]]:
    """The last run of A, B and so on."""
    found: list[re.Match[str]] = []
    run: list[re.Match[str]] = []
    for mark in marks:
        if mark[1] == "A":
            run = [mark]
        elif run and ord(mark[1]) == ord(run[-1][1]) + 1:
            run.append(mark)
            found = run
    return found


def _texts_after(marks: list[re.Match[str]], text: str) -> list[str]:
    ends = [mark.start() for mark in marks[1:]] + [len(text)]
    return [text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)]


def _rejoin(before: str, after: str) -> str:
    return f"{_HEADING.sub('', before.rstrip()).strip()}\n{after.strip()}".strip()


def _rises(letters: list[str]) -> bool:
    return all(left < right for left, right in pairwise(letters))
