"""The one answer reader that training, SCS and evaluation share. See docs/answers.md."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from common.grading import tags
from common.grading.notation import simplify
from common.grading.open_answer import open_statements, read_open_block, read_open_prose, spelling
from common.grading.options import index_options
from common.grading.prose import read_block, read_prose
from common.grading.statements import Statement, find_statements
from common.grading.unannounced import Answer, opens_with_answer, unannounced_letter

# Each different block costs a full reading, so their number bounds the time.
MAX_DIFFERENT_BLOCKS = 2
_TEMPLATE_ECHO = re.compile(r"<answer>\s{0,4}ANSWER\s{0,4}</answer>")


def read_answer(response: str, options: Sequence[str]) -> str | None:
    """The letter of the option that the response states, or without options its answer's text."""
    response = _TEMPLATE_ECHO.sub("\n", response)
    blocks = tags.answer_blocks(response)
    if not any(block.is_final for block in blocks):
        answer = _read_prose(tags.without_reasoning(response), options)
        return answer.letter if answer else None

    contents = {block.content for block in blocks if block.content}
    if len(contents) > MAX_DIFFERENT_BLOCKS:
        return None
    letters = {content: _read_block(content, options) for content in contents}
    final = {letters[block.content] for block in blocks if block.is_final and block.content}
    # A tag in the reasoning or a statement after the tag gives no answer, but can contradict one.
    stated = final | {letter for letter in letters.values() if letter}
    after = "\n".join(tags.ANSWER_BLOCK.split(tags.without_reasoning(response))[1:])
    stated |= {statement.letter for statement in _statements(after, options)}
    return min(final, key=str) if final and len(set(map(spelling, stated))) == 1 else None


def answer_start(response: str, options: Sequence[str]) -> int | None:
    """The offset of the first answer tag or statement outside the reasoning, if there is one."""
    prose = tags.without_reasoning(response)
    starts = []
    if tag := tags.ANSWER_TAG.search(response):
        prose = prose[: tag.start()]
        starts = [tag.start(), *(statement.start for statement in _statements(prose, options))]
    if prose.strip() and (answer := _read_prose(prose, options)):
        starts.append(answer.start)
    return min(starts, default=None)


def names_answer(text: str, options: Sequence[str]) -> bool:
    """Whether a partial response already states an answer, in its reasoning or after it."""
    prose = simplify(tags.THINK_TAG.sub("\n", text))
    if _statements(prose, options):
        return True
    if not options:
        # The first words of any response would pass for an answer that stands alone.
        return bool(tags.ANSWER_TAG.search(text)) and read_answer(text, options) is not None
    indexed = index_options(tuple(options))
    is_named = opens_with_answer(prose, indexed) or unannounced_letter(prose, indexed)
    return bool(is_named or read_answer(text, options))


def _statements(text: str, options: Sequence[str]) -> list[Statement]:
    """The statements that name an answer."""
    if not (text := simplify(text)).strip():
        return []
    indexed = index_options(tuple(options))
    found = find_statements(text, indexed) if options else open_statements(text)
    return [statement for statement in found if statement.letter]


def _read_prose(text: str, options: Sequence[str]) -> Answer | None:
    return read_prose(text, index_options(tuple(options))) if options else read_open_prose(text)


def _read_block(content: str, options: Sequence[str]) -> str | None:
    if not options:
        return read_open_block(content)
    if len(content) == 1 and content in ascii_uppercase[: len(options)]:
        return content
    return read_block(content, index_options(tuple(options)))
