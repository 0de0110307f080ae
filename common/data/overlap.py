"""Questions that occur in both the training data and the evaluation data."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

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
    by_pictures: dict[tuple[str, ...], dict[bytes | None, Question]] = {}
    for other in others:
        if (words := _words(other)) not in by_words:
            continue
        if words not in by_pictures:
            by_pictures[words] = {_pictures(alike): alike for alike in reversed(by_words[words])}
        if (pictures := _pictures(other)) is not None and pictures in by_pictures[words]:
            yield other, by_pictures[words][pictures]


def _words(question: Question) -> tuple[str, ...]:
    """Case, spacing and the order of the options do not make another question."""
    text, *options = ("".join(s.casefold().split()) for s in (question.text, *question.options))
    return text, *sorted(options)


def _pictures(question: Question) -> bytes | None:
    digest = hashlib.sha256()
    try:
        for source in question.images:
            digest.update(load_image(source, COMPARED_PIXELS).tobytes())
    except IMAGE_ERRORS:
        return None
    return digest.digest()
