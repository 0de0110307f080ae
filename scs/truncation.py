"""Where a response is cut."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

from common.grading.answer import answer_start
from common.models.prompt import TokenIds
from common.sampling.rollout import Response


def kept_tokens(
    response: Response,
    options: Sequence[str],
    ratio: float,
    decode: Callable[[Sequence[int]], str],
) -> TokenIds:
    """The first `ratio` of the sampled ids, less any that belong to the stated answer."""
    ids = response.ids
    # The last token ended the response, so nothing could follow it.
    count = min(int(ratio * len(ids)), len(ids) - 1)
    start = answer_start(response.text, options)
    if start is not None:
        # Text only locates the cut. Encoding it again could give other ids than were sampled.
        count = bisect_right(range(1, count + 1), start, key=lambda n: len(decode(ids[:n])))
    return ids[:count]
