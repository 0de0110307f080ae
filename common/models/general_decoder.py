"""Decoding on the general path, with the model's own cache and its own steps between tokens.

Axes: R live rows, W the model's width.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from common.models.devices import to_device
from common.models.general import GeneralPolicy
from common.models.packing import Tree
from common.models.padding import pad_trees


class GeneralDecoder:
    # Branches of several lengths would put padding in the middle of a row, where it would shift a
    # sliding window or enter a recurrent state.
    prefills_branches = False

    def __init__(self, policy: GeneralPolicy, trees: Sequence[Tree]) -> None:
        """Reads each prompt once, and then copies its part of the cache for each of its rows."""
        self._policy = policy
        batch = pad_trees([Tree(tree.prompt, [()]) for tree in trees], policy.codec, "left")
        inputs = policy.placed(batch.of_tokens | batch.of_images)
        self._ids, self._state = policy.model.generate(
            **inputs, max_new_tokens=1, use_cache=True, custom_generate=_as_prepared
        )
        self._step(is_first_iteration=True)
        for name in *batch.of_images, "mm_encoder_outputs":
            self._state.pop(name, None)
        self._pick([number for number, tree in enumerate(trees) for _ in tree.branches])
        self.offset_R = self._ids.new_zeros(len(self._ids))

    def keep(self, live: list[bool]) -> list[int]:
        rows = [row for row, goes_on in enumerate(live) if goes_on]
        if len(rows) < len(live):
            self._pick(rows)
        self.offset_R = self.offset_R[: len(rows)] + 1
        return rows

    def feed(self, ids_R: Tensor) -> None:
        self._ids = torch.cat([self._ids, ids_R[:, None]], 1)
        self._step(next_sequence_length=1)

    def _step(self, **options: object) -> None:
        model = self._policy.model
        inputs = model.prepare_inputs_for_generation(self._ids, **options, **self._state)
        output = self._policy.run(inputs)
        self._state = model._update_model_kwargs_for_generation(output, self._state)
        self.hidden_RW: Tensor = output.logits[:, -1]

    def _pick(self, rows: list[int]) -> None:
        index = to_device(torch.tensor(rows), self._policy.device)
        for name, value in self._state.items():
            if hasattr(value, "reorder_cache"):
                value.reorder_cache(index)
            elif name == "position_ids":
                # They may have several axes in front, or one row that serves all.
                for_each = value.expand(*value.shape[:-2], len(self._ids), -1)
                self._state[name] = for_each.index_select(-2, index)
            elif isinstance(value, Tensor):
                self._state[name] = value[index]
        self._ids, self.hidden_RW = self._ids[index], self.hidden_RW[index]


def _as_prepared(
    model: Any,
    input_ids: Tensor,
    logits_processor: object,
    stopping_criteria: object,
    generation_config: object,
    **state: Any,
) -> tuple[Tensor, dict[str, Any]]:
    """In the place of `generate`'s loop, which gets the positions and an empty cache."""
    return input_ids, state
