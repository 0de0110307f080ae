"""Labels sentences with patterns: a logistic regression on wording and embeddings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rlrr.encoder import Embeddings, Encoder
from rlrr.features import terms_of, views_of


@dataclass(frozen=True)
class Detector:
    labels: tuple[str, ...]
    weights: NDArray[np.float64]
    bias: NDArray[np.float64]

    @classmethod
    def fit(cls, exemplars: Mapping[str, Sequence[str]], encoder: Encoder) -> Self:
        from sklearn.linear_model import LogisticRegression

        sentences = [sentence for label in exemplars for sentence in exemplars[label]]
        labels = [label for label in exemplars for _ in exemplars[label]]
        features = _features(sentences, encoder.embed(cls.views(sentences)))
        model = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
        model.fit(features, labels)
        return cls(tuple(model.classes_.tolist()), model.coef_.T, model.intercept_)

    @staticmethod
    def views(sentences: Sequence[str]) -> list[str]:
        """The texts whose embeddings `predict` needs, several for each sentence."""
        return [view for sentence in sentences for view in views_of(sentence)]

    def predict(self, sentences: Sequence[str], embeddings: Embeddings) -> list[str]:
        """A label for each sentence, given the embeddings of `views(sentences)`."""
        if not sentences:
            return []
        scores = _features(sentences, embeddings) @ self.weights + self.bias
        return [self.labels[best] for best in scores.argmax(axis=1)]


def _features(sentences: Sequence[str], embeddings: Embeddings) -> Any:
    from scipy import sparse
    from sklearn.feature_extraction.text import HashingVectorizer

    wording = HashingVectorizer(analyzer=terms_of, n_features=2**15, binary=True)
    return sparse.hstack(
        [wording.transform(sentences), embeddings.reshape(len(sentences), -1)], format="csr"
    )
