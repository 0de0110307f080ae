"""A question's own words, without the chat, the image marks and the format instruction."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from common.data.choices import parse_list

_BARE_MARK = "<image>"
_ROLES = {"human": "user", "gpt": "assistant", "developer": "system"}
# At the end of a line and outside any sentence.
_LOOSE_MARKS = re.compile(r"(?:^|(?<=[.?!]))(?:\s*+<image ?\d+>){1,32}\s*+$")
# How the sentences begin that other frameworks append. They would contradict our own prompt.
_INSTRUCTION = re.compile(
    r"[ \t]?(?:You FIRST think about the reasoning|The reasoning process MUST BE enclosed"
    r"|The final answer MUST BE put in"
    r"|(?:Let's think|Please reason) step by step"
    r"(?=[!:]?[ \r]?(?:[.\n]|$)|,? (?:and|then) (?:\w+ (?:your|the) (?:final )?answer|answer with))"
    r"|Solve the problem through step-by-step reasoning|Think about the reasoning process first"
    r"|(?:First )?[Oo]utput the thinking process in|Answer with the option's letter"
    # One that goes on to ask something is the question itself.
    r"|Please select the correct answer from the options)(?![^.\n]{0,500}\?)[^.\n]*+\.?"
)


class Exchange(NamedTuple):
    text: str
    images: list[object]
    reply: str | None
    dropped_roles: list[str]
    system_turns: Sequence[dict[str, Any]] = ()
    """Those before the question. They are not read yet, since most runs do without them."""


def as_chat(cell: object) -> list[Any] | None:
    """The messages of a cell that holds a chat, as a list or as JSON text."""
    is_printed = isinstance(cell, str) and re.match(r"\s*\[\s*\{\s*[\"'](role|content|from)", cell)
    if is_printed and (cell := parse_list(str(cell))) is None:
        raise ValueError("its chat is not JSON, nor a list as Python prints one")
    return cell if isinstance(cell, list) else None


def read_chat(messages: list[Any]) -> tuple[str, list[object]]:
    """The user's text, with a mark for each image, and the images that the chat itself holds."""
    return read_exchange(messages)[:2]


def read_exchange(messages: list[Any], wants_reply: bool = False) -> Exchange:
    """Only the first question is sure to stand alone. A gold outside the chat may be another's."""
    if not all(isinstance(message, dict) for message in messages):
        raise ValueError("its chat must be a list of objects with `role` and `content`")
    written = (str(turn.get("role") or turn.get("from")).strip().casefold() for turn in messages)
    roles = [_ROLES.get(role, role) for role in written]
    asked = [number for number, role in enumerate(roles) if role == "user"]
    last = (asked[1] if len(asked) > 1 else len(roles)) - 1
    is_replied = wants_reply and asked and roles[last] == "assistant"
    if len(asked) != 1 and not is_replied:
        raise ValueError(f"its chat has {len(asked)} turns of the user, and a question has one")
    if any(_BARE_MARK in _read_turn(messages[number])[0] for number in asked[1:]):
        raise ValueError("its chat brings images in a later turn, and only the first is asked")
    reply = _read_turn(messages[last])[0] if is_replied else None
    system = [number for number in range(asked[0]) if roles[number] == "system"]
    used = {*system, asked[0], last if reply else -1}
    dropped = [role for number, role in enumerate(roles) if number not in used]
    return Exchange(*_read_turn(messages[asked[0]]), reply, dropped, [messages[n] for n in system])


def read_system(turns: Sequence[dict[str, Any]]) -> str:
    """As it is written, with any instruction on the format."""
    read = [_read_turn(turn) for turn in turns if turn.get("content", turn.get("value"))]
    if any(images or _BARE_MARK in text for text, images in read):
        raise ValueError("it has an image, which only the user's turn can show")
    return "\n\n".join(text.strip() for text, _ in read).strip()


def _read_turn(turn: dict[str, Any]) -> tuple[str, list[object]]:
    content: Any = turn.get("content", turn.get("value"))
    content = str(content) if isinstance(content, int | float) else content
    texts: list[str | None] = []
    images: list[object] = list(own) if isinstance(own := turn.get("images"), list) else []
    for part in content if isinstance(content, list) else [content]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in ("image", "image_url"):
            texts.append(None)
            images += [part[key] for key in ("image", "image_url", "path", "url") if part.get(key)]
        elif isinstance(text := part.get("text") if kind == "text" else part, str):
            texts.append(text)
        else:
            raise ValueError(f"its chat has a part of type {kind}, and not text or an image")
    # For InternVL, the text has marks of its own beside the image parts.
    is_marked = any(_BARE_MARK in text for text in texts if text)
    lines = [_BARE_MARK * (not is_marked) if text is None else text for text in texts]
    return "\n".join(filter(None, lines)), images


def without_instructions(text: str) -> str:
    return _INSTRUCTION.sub("", text).strip()


def settle_marks(texts: list[str], images: int) -> list[str]:
    """For a question and its options. The images come first, so only references to them stay."""
    marks = sum(text.count(_BARE_MARK) for text in texts)
    if marks > images:
        raise ValueError(f"its text has {marks} {_BARE_MARK} marks, but it has {images} images")
    question, *options = texts
    if marks and _BARE_MARK not in "".join([inner := _without_outer_marks(question), *options]):
        return [inner, *options]
    numbers = count(1)
    question, *options = (re.sub("<image>", lambda _: f"<image {next(numbers)}>", t) for t in texts)
    if images == 1 and "<image" in question:
        lines = [(line, _LOOSE_MARKS.sub("", line)) for line in question.split("\n")]
        question = "\n".join(kept for line, kept in lines if kept or not line)
    return [question.strip(), *options]


def _without_outer_marks(text: str) -> str:
    while (inner := text.strip().removeprefix(_BARE_MARK).removesuffix(_BARE_MARK)) != text:
        text = inner
    return text
