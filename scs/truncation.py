"""Where a response is cut."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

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
    if start is not None:
        # Text only locates the cut. Encoding it again could give other ids than were sampled.
        count = bisect_right(range(1, count + 1), start, key=lambda n: len(decode(ids[:n])))
    return ids[:count]
