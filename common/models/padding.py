"""Joins what a processor makes of single prompts into one padded batch.

Axes: B rows, T tokens of the longest row.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from common.errors import UserError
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
    names = dict.fromkeys(name for of_row in images for name in of_row)
    return Padded(
        _stacked(rows, side, padding_id=min(codec.stop_ids, default=0)),
        {name: _joined([of_row[name] for of_row in images if name in of_row]) for name in names},
    )


def _stacked(
    rows: Sequence[Mapping[str, Tensor]], side: Side, padding_id: int
) -> dict[str, Tensor]:
    """Where a row has no images, the processor's other values are 0, which stands for text."""
    width, stacked = max(len(row["input_ids"]) for row in rows), {}
    for name in dict.fromkeys(name for row in rows for name in row):
        given = {number: row[name] for number, row in enumerate(rows) if name in row}
        first, sizes = next(iter(given.values())), _largest(given.values())
        if sizes and len(given) < len(rows):
            raise UserError(
                "This model attends to images apart from its text, and cannot take questions with "
                "and without an image in one batch. Use a dataset of one kind."
            )
        stacked[name] = first.new_full(
            (len(rows), width, *sizes), padding_id * (name == "input_ids")
        )
        for number, values in given.items():
            start = width - len(values) if side == "left" else 0
            stacked[name][number, start:][tuple(map(slice, values.shape))] = values
    return stacked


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


def _joined(parts: Sequence[Tensor]) -> Tensor:
    """Along the first axis. Zeros fill the others, as they do in a processor's own batch."""
    joined = parts[0].new_zeros(sum(map(len, parts)), *_largest(parts))
    for place, part in zip(joined.split([*map(len, parts)]), parts, strict=True):
        place[tuple(map(slice, part.shape))] = part
    return joined


def _largest(parts: Iterable[Tensor]) -> list[int]:
    return [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
