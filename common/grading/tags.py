"""Where a response's `<think>` and `<answer>` blocks are."""

import re
from typing import NamedTuple

TAGS = ("<think>", "</think>", "<answer>", "</answer>")
ANSWER_TAG = re.compile(r"<answer>", re.IGNORECASE)
ANSWER_BLOCK = re.compile(r"<answer>[^<]*(?:</answer>)?", re.IGNORECASE)
THINK_TAG = re.compile(r"<(/?)think>", re.IGNORECASE)
_TAG = re.compile(r"(</?(?:answer|think)>)", re.IGNORECASE)


class AnswerBlock(NamedTuple):
    content: str
    is_final: bool
    """False for a tag that the response only drafts in its reasoning or talks about."""


def answer_blocks(response: str) -> set[AnswerBlock]:
    """The different answer blocks. One that is never closed runs to the next tag or to the end."""
    parts = _TAG.split(response)
    tags = [tag.lower() for tag in parts[1::2]]
    drafts: set[str] = set()
    finals: set[str] = set()
    pending: set[str] = set()
    is_thinking = False
    for tag, content, next_tag in zip(tags, parts[2::2], [*tags[1:], ""], strict=False):
        if tag == "<answer>":
            is_complete = next_tag == "</answer>" or not (next_tag or is_thinking)
            (pending if is_complete else drafts).add(content.strip())
        elif tag != "</answer>":
            is_thinking = tag == "<think>"
            (finals if is_thinking else drafts).update(pending)
            pending.clear()
    return {AnswerBlock(content, False) for content in drafts} | {
        AnswerBlock(content, True) for content in finals | pending
    }


def without_reasoning(response: str) -> str:
    """The response with line breaks in place of its think blocks, so that offsets are kept."""
    # A block that is cut off runs to the end. A closing tag that was never opened ends a block too,
    # since some chat templates put the opening tag in the prompt.
    pieces = []
    position, is_thinking = 0, False
    for tag in THINK_TAG.finditer(response):
        if tag[1]:
            pieces.append("\n" * (tag.end() - position))
            position, is_thinking = tag.end(), False
        elif not is_thinking:
            pieces.append(response[position : tag.start()])
            position, is_thinking = tag.start(), True
    pieces.append("\n" * (len(response) - position) if is_thinking else response[position:])
    return "".join(pieces)


def reasoning_of(response: str) -> str:
    """The text of the think blocks, or all of a response that has none, less any answer block."""
    parts = THINK_TAG.split(response)
    texts, slashes = parts[::2], parts[1::2]
    if slashes:
        around = zip(["/", *slashes], texts, [*slashes, ""], strict=True)
        texts = [text for before, text, after in around if after or not before]
    return ANSWER_BLOCK.sub("\n", "\n".join(texts)).strip()
