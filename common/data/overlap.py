"""Questions that occur in both the training data and the evaluation data."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from common.data.images import IMAGE_ERRORS, load_image
from common.data.question import Question

COMPARED_PIXELS = 256 * 256


def find_overlap(
    train: Sequence[Question], others: Sequence[Question]
) -> Iterator[tuple[Question, Question]]:
    """Each of the others that repeats a training question, with the first that it repeats."""
    by_words = defaultdict(list)
    for question in train:
        by_words[_words(question)].append(question)
    # Many questions share words such as "Find x", and only those have their images decoded.
    by_pictures = cache(lambda words: {_pictures(one): one for one in reversed(by_words[words])})
    for other in others:
        pictures = (words := _words(other)) in by_words and _pictures(other)
        if pictures and (repeated := by_pictures(words).get(pictures)):
            yield other, repeated


def _words(question: Question) -> tuple[str, ...]:
    """Case, spacing and the order of the options do not make another question."""
    text, *options = ("".join(s.casefold().split()) for s in (question.text, *question.options))
    return text, *sorted(options)


def _pictures(question: Question) -> bytes | None:
    try:
        pixels = (load_image(source, COMPARED_PIXELS).tobytes() for source in question.images)
        return hashlib.sha256(b"".join(pixels)).digest()
    except IMAGE_ERRORS:
        return None
