"""The one answer reader that training, SCS and evaluation share. See docs/answers.md."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from common.grading.notation import simplify
from common.grading.options import index_options
from common.grading.prose import read_block, read_prose
from common.grading.statements import find_statements
from common.grading.tags import ANSWER_TAG, THINK_TAG, answer_blocks, without_reasoning
from common.grading.unannounced import unannounced_letter

# Each different block costs a full reading, so their number bounds the time.
MAX_DIFFERENT_BLOCKS = 2
_TEMPLATE_ECHO = re.compile(r"<answer>\s{0,4}ANSWER\s{0,4}</answer>")


def read_answer(response: str, options: Sequence[str]) -> str | None:
    """The letter of the option that the response states as its answer, or None."""
    if not options:
        return None
    response = _TEMPLATE_ECHO.sub("\n", response)
    blocks = answer_blocks(response)
    if not any(block.is_final for block in blocks):
        answer = read_prose(without_reasoning(response), index_options(tuple(options)))
        return answer.letter if answer else None

    contents = {block.content for block in blocks if block.content}
    if len(contents) > MAX_DIFFERENT_BLOCKS:
        return None
    letters = {content: _read_block(content, options) for content in contents}
    final = {letters[block.content] for block in blocks if block.is_final and block.content}
    # A tag in the reasoning gives no answer, but it does contradict a different one.
    stated = final | {letter for letter in letters.values() if letter}
    return final.pop() if len(final) == len(stated) == 1 else None


def answer_start(response: str, options: Sequence[str]) -> int | None:
    """The offset of the first answer tag, or else of the first statement of the answer."""
    if tag := ANSWER_TAG.search(response):
        return tag.start()
    if not options:
        return None
    answer = read_prose(without_reasoning(response), index_options(tuple(options)))
    return answer.start if answer else None


def names_answer(text: str, options: Sequence[str]) -> bool:
    """Whether a partial response already states an answer, in its reasoning or after it."""
    if not options:
        return False
    prose = simplify(THINK_TAG.sub("\n", text))
    indexed = index_options(tuple(options))
    return (
        any(statement.letter for statement in find_statements(prose, indexed))
        or unannounced_letter(prose, indexed) is not None
        or read_answer(text, options) is not None
    )


def _read_block(content: str, options: Sequence[str]) -> str | None:
    if len(content) == 1 and content in ascii_uppercase[: len(options)]:
        return content
    return read_block(content, index_options(tuple(options)))
