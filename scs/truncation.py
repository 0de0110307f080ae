"""Where a response is cut."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

from common.grading.answer import names_answer
from common.grading.sentences import sentence_spans
from common.grading.tags import THINK_TAG
from common.models.answer_form import AnswerForm
from common.models.prompt import TokenIds
from common.sampling.rollout import Response


def kept_tokens(
    response: Response,
    options: Sequence[str],
    ratio: float,
    decode: Callable[[Sequence[int]], str],
    form: AnswerForm | None = None,
) -> TokenIds:
    """The first `ratio` of the sampled ids, less any that belong to the stated answer.

    `decode` must give the response's own text, and so begin with the prompt's opening.
    """
    ids = response.ids
    # The last token ended the response, so nothing could follow it.
    count = min(int(ratio * len(ids)), len(ids) - 1)
    start = (form or AnswerForm()).start(response.text, options)
    return ids[:count] if start is None else _before(start, ids[:count], decode)


def before_any_answer(
    kept: TokenIds, options: Sequence[str], decode: Callable[[Sequence[int]], str]
) -> TokenIds:
    """Those that come before the first sentence with which they name an answer."""
    text = decode(kept)
    opened = tag.end() if (tag := THINK_TAG.match(text)) else 0
    # Sentence by sentence, since a conclusion counts as an answer only where a text ends with it.
    for sentence in sentence_spans(text[opened:]):
        if names_answer(text[: opened + sentence.stop], options):
            return _before(opened + sentence.start, kept, decode)
    return kept


def _before(offset: int, ids: TokenIds, decode: Callable[[Sequence[int]], str]) -> TokenIds:
    """Text only locates the cut. Encoding it again could give other ids than were sampled."""
    return ids[: bisect_right(range(1, len(ids) + 1), offset, key=lambda n: len(decode(ids[:n])))]
