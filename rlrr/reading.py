"""Reads a step's responses once, with one batch of embeddings, for all three terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import is_
from typing import Literal

import numpy as np

from common.grading.sentences import split_sentences
from common.grading.tags import reasoning_of
from common.sampling.rollout import Group
from rlrr.detector import Detector
from rlrr.encoder import Embeddings, Encoder
from rlrr.repeats import find_repeats
from rlrr.topic import UNRELATED, Fault, Topic


@dataclass(frozen=True)
class Sentence:
    text: str
    pattern: str
    fault: Fault | Literal["repeat"] | None


@dataclass(frozen=True)
class Reading:
    sentences: list[Sentence]
    coverage: float
    """Of the rationale, from 0 to 1."""


class Reader:
    def __init__(self, exemplars: Mapping[str, Sequence[str]], encoder: Encoder) -> None:
        self._exemplars, self._encoder = exemplars, encoder
        self._last: tuple[list[Group], list[list[Reading]]] = ([], [])

    @cached_property
    def _detector(self) -> Detector:
        return Detector.fit(self._exemplars, self._encoder)

    def load(self) -> None:
        # A detector that is found in the cache would leave the encoder unloaded.
        self._encoder.embed(self._detector.views(["Ready."]))

    def read(self, groups: Sequence[Group]) -> list[list[Reading]]:
        """The terms ask in turn about the same step, and only the first has to wait."""
        asked, readings = self._last
        if len(asked) != len(groups) or not all(map(is_, asked, groups)):
            readings = self._read(groups)
            self._last = (list(groups), readings)
        return readings

    def _read(self, groups: Sequence[Group]) -> list[list[Reading]]:
        topics = [Topic(group.question) for group in groups]
        split = [[split_sentences(reasoning_of(r.text)) for r in g.responses] for g in groups]
        sentences = list(dict.fromkeys(s for group in split for texts in group for s in texts))
        views = self._detector.views(sentences)
        whole = [*sentences, *(text for topic in topics for text in topic.references)]
        embeddings = self._encoder.embed([*whole, *views])
        labels = self._detector.predict(sentences, embeddings[len(whole) :])
        patterns = dict(zip(sentences, labels, strict=True))
        rows = {text: row for row, text in enumerate(whole)}

        def embedded(texts: Sequence[str]) -> Embeddings:
            return embeddings[[rows[text] for text in texts]]

        return [
            [_reading(topic, texts, [patterns[s] for s in texts], embedded) for texts in group]
            for topic, group in zip(topics, split, strict=True)
        ]


def _reading(
    topic: Topic,
    texts: list[str],
    patterns: list[str],
    embedded: Callable[[Sequence[str]], Embeddings],
) -> Reading:
    embeddings = embedded(texts)
    cosines = embeddings @ embedded(topic.references).T
    faults = topic.faults(texts, patterns, cosines.max(axis=1).tolist())
    repeats = find_repeats(texts, embeddings, topic.given)
    sentences = [
        Sentence(text, pattern, "repeat" if is_repeat else fault)
        for text, pattern, fault, is_repeat in zip(texts, patterns, faults, repeats, strict=True)
    ]
    counted = [n for n, sentence in enumerate(sentences) if sentence.fault in (None, "thin")]
    best = cosines[counted, : len(topic.steps)].max(axis=0, initial=UNRELATED)
    covered = np.minimum((best - UNRELATED) / (1 - UNRELATED), 1)
    return Reading(sentences, float(covered.mean()) if topic.steps else 0.0)
