"""Labels sentences with patterns, by kernel ridge regression on the exemplars.

The fit has a closed form, so it needs no seed and every worker gets the same detector.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rlrr.cache import cached_embeddings
from rlrr.encoder import Embeddings, Encoder
from rlrr.features import layout_of, views_of, wording_of

# Chosen by leave-one-out macro-F1 on the exemplars.
WORDING_SHARE, LAYOUT_SHARE, VIEW_SHARES = 0.4, 0.1, (0.35, 0.15)
DEGREE = 3
RIDGE = 0.5

_SENTENCES_AT_ONCE = 1024


@dataclass(frozen=True)
class _Features:
    """A row for each sentence, scaled so that dot products are weighted means of cosines."""

    sparse: Any
    dense: NDArray[np.float64]

    @classmethod
    def of(cls, sentences: Sequence[str], embeddings: Embeddings) -> Self:
        from scipy.sparse import hstack
        from sklearn.feature_extraction.text import HashingVectorizer

        blocks = [
            HashingVectorizer(analyzer=analyzer, binary=True).transform(sentences) * share**0.5
            for analyzer, share in [(wording_of, WORDING_SHARE), (layout_of, LAYOUT_SHARE)]
        ]
        views = embeddings.reshape(len(sentences), len(VIEW_SHARES), -1)
        dense = views * np.sqrt(VIEW_SHARES)[:, None]
        return cls(hstack(blocks, format="csr"), dense.reshape(len(sentences), -1))

    def kernel(self, other: Self) -> NDArray[np.float64]:
        """The power lets cues count in pairs, such as an option letter with a negation."""
        cosines = (self.sparse @ other.sparse.T).toarray() + self.dense @ other.dense.T
        return np.asarray((1 + cosines) ** DEGREE)


@dataclass(frozen=True)
class Detector:
    labels: tuple[str, ...]
    exemplars: _Features
    weights: NDArray[np.float64]
    """A row for each exemplar and a column for each label."""

    @classmethod
    def fit(cls, exemplars: Mapping[str, Sequence[str]], encoder: Encoder) -> Self:
        sentences = [sentence for group in exemplars.values() for sentence in group]
        features = _Features.of(sentences, cached_embeddings(cls.views(sentences), encoder))
        sizes = np.array([len(group) for group in exemplars.values()])
        targets = np.eye(len(sizes)).repeat(sizes, axis=0)
        # Each label weighs the same, however many exemplars it has.
        ridge = np.diag(RIDGE * sizes.repeat(sizes) / sizes.mean())
        weights = np.linalg.solve(features.kernel(features) + ridge, targets)
        return cls(tuple(exemplars), features, weights.astype(np.float64))

    @staticmethod
    def views(sentences: Sequence[str]) -> list[str]:
        """The texts whose embeddings `predict` needs, several for each sentence."""
        return [view for sentence in sentences for view in views_of(sentence)]

    def predict(self, sentences: Sequence[str], embeddings: Embeddings) -> list[str]:
        """A label for each sentence, given the embeddings of `views(sentences)`."""
        labels, views = [], len(VIEW_SHARES)
        for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
            stop = start + _SENTENCES_AT_ONCE
            features = _Features.of(sentences[start:stop], embeddings[start * views : stop * views])
            scores = features.kernel(self.exemplars) @ self.weights
            labels += [self.labels[best] for best in scores.argmax(axis=1)]
        return labels
