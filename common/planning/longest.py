"""The prompt that takes the most memory: as long as it may be, and with the largest images."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial

from PIL import Image

from common.data.question import Question
from common.models.codec import Codec, UnusableQuestion
from common.models.family import Family
from common.models.prompt import Prompt

# The least that a chat template and a question add to a prompt's images.
LEAST_TEXT_TOKENS = 8
FILLER = " a"

Images = tuple[Image.Image, ...]


def longest_prompt(codec: Codec, tokens: int, images: int) -> Prompt:
    if codec.path == "general":
        pictures = _largest_images(codec.family, images, tokens, partial(_processed_length, codec))
        return lengthened(codec, pictures, tokens)
    family = codec.family

    def expanded_length(pictures: Images) -> int:
        return sum(len(family.expand_placeholder(picture)) for picture in pictures)

    pictures = _largest_images(family, images, tokens - LEAST_TEXT_TOKENS - images, expanded_length)
    # With a token between them, or two images would be taken for one.
    ids = [token for picture in pictures for token in (*family.expand_placeholder(picture), 0)]
    # As if perturbed, so that no pass finds the features of an earlier one.
    padded = (0, *ids, *[0] * (tokens - len(ids) - 1))
    return Prompt("", padded, pictures, perturbed=True)


def lengthened(codec: Codec, images: Images, tokens: int) -> Prompt:
    """For the general path, where only the processor can make a prompt with images."""
    if not images:
        return Prompt("", (0,) * tokens, ())
    each = len(codec.encode(2 * FILLER)) - len(codec.encode(FILLER))
    words = (tokens - _processed_length(codec, images)) // each
    return _asking(codec, "?" + FILLER * int(words), images)


def _asking(codec: Codec, text: str, images: Images) -> Prompt:
    return codec.prompt(Question("", text, (), None, images))


def _processed_length(codec: Codec, images: Images) -> float:
    try:
        return len(_asking(codec, "?", images).ids)
    except UnusableQuestion:
        # Every processor takes a square of this size, unless it can take nothing.
        if images[0].width == images[0].height >= 224:
            raise
        return math.inf


def _largest_images(
    family: Family, images: int, room: int, length: Callable[[Images], float]
) -> Images:
    """Some families give a wide image more tokens than a square one, and some give all as many."""

    @cache
    def fitting(count: int, area: float) -> Images:
        sides = ((math.sqrt(area * ratio), math.sqrt(area / ratio)) for ratio in (1, 2, 3, 4))
        shapes = (Image.new("RGB", (int(wide), max(1, int(high)))) for wide, high in sides)
        sized = [(length((image,) * count), (image,) * count) for image in shapes]
        return max((s for s in sized if s[0] <= room), key=lambda s: s[0], default=(0, ()))[1]

    areas: Sequence[float] = [
        family.max_pixels * 0.9**n for n in range(1 + int(math.log(family.max_pixels, 1 / 0.9)))
    ]
    for count in range(images if family.sees_images else 0, 0, -1):
        if found := fitting(count, areas[0]):
            return found
        first = bisect_left(areas, True, key=lambda area: bool(fitting(count, area)))
        if first < len(areas):
            return fitting(count, areas[first])
    return ()
