"""Joins what a processor makes of single prompts into one padded batch.

Axes: B rows, T tokens of the longest row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from common.models.codec import Codec
from common.models.packing import Tree
from common.models.prompt import Prompt

Side = Literal["left", "right"]


@dataclass(frozen=True)
class Padded:
    of_tokens: dict[str, Tensor]
    """[B, T, ...]: the ids, the mask, and whatever else the processor says of each token."""
    of_images: dict[str, Tensor]


def pad_trees(trees: Sequence[Tree], codec: Codec, side: Side) -> Padded:
    """A row for each branch, with its prompt before it."""
    rows: list[dict[str, Tensor]] = []
    images: list[Mapping[str, Tensor]] = []
    for tree in trees:
        of_tokens, of_images = _process(tree.prompt, codec)
        for branch in tree.branches:
            ids = torch.tensor([*tree.prompt.ids, *branch])
            # A prompt ends in text, and the response is more of that.
            last = torch.arange(len(ids)).clamp_max(len(tree.prompt.ids) - 1)
            row = {name: values[last] for name, values in of_tokens.items()}
            rows.append(row | {"input_ids": ids, "attention_mask": torch.ones_like(ids)})
            images.append(of_images)
    blanks = {name: values[:1] * 0 for row in rows for name, values in row.items()}
    filler = {"input_ids": min(codec.stop_ids, default=0)}
    padded = {
        name: pad_sequence(
            [row.get(name, blank) for row in rows], True, filler.get(name, 0), padding_side=side
        )
        for name, blank in blanks.items()
    }
    width = padded["input_ids"].size(1)
    names = dict.fromkeys(name for of_row in images for name in of_row)
    return Padded(
        {name: _widened(values, width, side) for name, values in padded.items()},
        {name: _joined([of_row[name] for of_row in images if name in of_row]) for name in names},
    )


def _process(prompt: Prompt, codec: Codec) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    if not prompt.images:
        return {}, {}
    inputs = dict(codec.model_inputs(prompt))
    if tuple(inputs["input_ids"][0].tolist()) != prompt.ids:
        raise ValueError("the processor expands a prompt to other tokens than its family does")
    # By name too, since an image may have just as many patches as the prompt has tokens.
    pictorial = codec.family.processor.image_processor.model_input_names
    of_tokens = {
        name: inputs.pop(name)[0]
        for name, values in list(inputs.items())
        if name not in pictorial and values.shape[:2] == (1, len(prompt.ids))
    }
    return of_tokens, inputs


def _widened(values: Tensor, width: int, side: Side) -> Tensor:
    """The longest row may be one without an image, and so without these values."""
    gap = values.new_zeros(len(values), width - values.size(1), *values.shape[2:])
    return torch.cat([gap, values] if side == "left" else [values, gap], 1)


def _joined(parts: Sequence[Tensor]) -> Tensor:
    """Along the first axis. Zeros fill the others, as they do in a processor's own batch."""
    largest = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    joined = parts[0].new_zeros(sum(map(len, parts)), *largest)
    for place, part in zip(joined.split([*map(len, parts)]), parts, strict=True):
        place[tuple(map(slice, part.shape))] = part
    return joined
