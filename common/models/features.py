"""Image features, kept for as long as the vision tower cannot change."""

import hashlib
from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache
from PIL.Image import Image
from torch import Tensor

from common.models.family import Family
from common.models.prompt import Prompt

CACHE_BYTES = 1 << 30


class FeatureCache:
    def __init__(self) -> None:
        self._kept: LRUCache[object, Tensor] = LRUCache(CACHE_BYTES, lambda kept: kept.nbytes)

    def features(self, family: Family, model: Any, prompts: Sequence[Prompt]) -> list[Tensor]:
        # One image at a time: its features are then the same to the bit whichever step first
        # meets it, which an exact resume needs.
        found = []
        for prompt in prompts:
            for image in prompt.images:
                features = self._kept.get(key := _content_key(image))
                if features is None:
                    (features,) = family.encode(model, [image])
                    if not prompt.perturbed:
                        self._kept[key] = features
                found.append(features)
        return found


def _content_key(image: Image) -> object:
    return image.size, hashlib.blake2b(image.tobytes()).digest()
