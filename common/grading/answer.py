"""The one answer reader that training, SCS and evaluation share. See docs/answers.md."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from common.grading.notation import simplify
from common.grading.options import index_options
from common.grading.prose import read_block, read_prose
from common.grading.statements import Statement, find_statements
from common.grading.tags import (
    ANSWER_BLOCK,
    ANSWER_TAG,
    THINK_TAG,
    answer_blocks,
    without_reasoning,
)
from common.grading.unannounced import opens_with_answer, unannounced_letter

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
    # A tag in the reasoning or a statement after the tag gives no answer, but can contradict one.
    stated = final | {letter for letter in letters.values() if letter}
    after = "\n".join(ANSWER_BLOCK.split(without_reasoning(response))[1:])
    stated |= {statement.letter for statement in _statements(after, options)}
    return final.pop() if len(final) == len(stated) == 1 else None


def answer_start(response: str, options: Sequence[str]) -> int | None:
    """The offset of the first answer tag or statement outside the reasoning, if there is one."""
    prose = without_reasoning(response)
    starts = []
    if tag := ANSWER_TAG.search(response):
        prose = prose[: tag.start()]
        starts = [tag.start(), *(statement.start for statement in _statements(prose, options))]
    if options and prose.strip() and (answer := read_prose(prose, index_options(tuple(options)))):
        starts.append(answer.start)
    return min(starts, default=None)


def names_answer(text: str, options: Sequence[str]) -> bool:
    """Whether a partial response already states an answer, in its reasoning or after it."""
    if not options:
        return False
    prose = simplify(THINK_TAG.sub("\n", text))
    indexed = index_options(tuple(options))
    return (
        bool(_statements(prose, options))
        or opens_with_answer(prose, indexed)
        or unannounced_letter(prose, indexed) is not None
        or read_answer(text, options) is not None
    )


def _statements(text: str, options: Sequence[str]) -> list[Statement]:
    """The statements that name an option."""
    found = find_statements(simplify(text), index_options(tuple(options))) if text.strip() else []
    return [statement for statement in found if statement.letter]


def _read_block(content: str, options: Sequence[str]) -> str | None:
    if len(content) == 1 and content in ascii_uppercase[: len(options)]:
        return content
    return read_block(content, index_options(tuple(options)))
