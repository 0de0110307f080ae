"""A question's own words, without the chat, the image marks and the format instruction."""

import re
from itertools import count
from typing import Any

from common.data.records import parse_json

_BARE_MARK = "<image>"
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


def as_chat(cell: object) -> list[Any] | None:
    """The messages of a cell that holds a chat, as a list or as JSON text."""
    if isinstance(cell, str) and re.match(r"\s*\[\s*\{\s*[\"'](role|content)", cell):
        try:
            cell = parse_json(cell)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"its chat is not JSON: {error}") from None
    return cell if isinstance(cell, list) else None


def read_chat(messages: list[Any]) -> tuple[str, list[object]]:
    """The user's text, with a mark for each image, and the images that the chat itself holds."""
    if not all(isinstance(message, dict) for message in messages):
        raise ValueError("its chat must be a list of objects with `role` and `content`")
    asked = [message.get("content") for message in messages if message.get("role") == "user"]
    if len(asked) != 1:
        raise ValueError(f"its chat has {len(asked)} turns of the user, and a question has one")
    parts = asked[0] if isinstance(asked[0], list) else [asked[0]]
    texts: list[str | None] = []
    images = []
    for part in parts:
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
    question, *options = (
        re.sub(_BARE_MARK, lambda _: f"<image {next(numbers)}>", t) for t in texts
    )
    if images == 1 and "<image" in question:
        lines = [(line, _LOOSE_MARKS.sub("", line)) for line in question.split("\n")]
        question = "\n".join(kept for line, kept in lines if kept or not line)
    return [question.strip(), *options]


def _without_outer_marks(text: str) -> str:
    while (inner := text.strip().removeprefix(_BARE_MARK).removesuffix(_BARE_MARK)) != text:
        text = inner
    return text
