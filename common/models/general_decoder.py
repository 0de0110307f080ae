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
from common.models.prompt import Prompt


class GeneralDecoder:
    # Branches of several lengths would put padding in the middle of a row, where it would shift a
    # sliding window or enter a recurrent state.
    prefills_branches = False

    def __init__(self, policy: GeneralPolicy, trees: Sequence[Tree], can_pick: bool) -> None:
        """With `can_pick`, it reads each prompt once and copies its cache for each of its rows.

        Without, each row reads its own prompt, and stays in the batch when it has ended.
        """
        self._policy, self._can_pick, model = policy, can_pick, policy.model
        copies = [1 if self._can_pick else len(tree.branches) for tree in trees]
        first = [Tree(tree.prompt, [()] * n) for tree, n in zip(trees, copies, strict=True)]
        batch = pad_trees(first, policy.codec, "left")
        inputs = policy.placed(batch.of_tokens | batch.of_images)
        self._ids, self._state = model.generate(
            **inputs, max_new_tokens=1, use_cache=True, custom_generate=_as_prepared
        )
        self._live_R = torch.arange(len(self._ids), device=policy.device)
        self._step(is_first_iteration=True)
        for name in *batch.of_images, "mm_encoder_outputs":
            self._state.pop(name, None)
        if self._can_pick:
            self._pick([number for number, tree in enumerate(trees) for _ in tree.branches])
        self.offset_R = torch.zeros_like(self._live_R)

    def keep(self, live: list[bool]) -> list[int]:
        rows = [row for row, goes_on in enumerate(live) if goes_on]
        if len(rows) < len(live) and self._can_pick:
            self._pick(rows)
        elif len(rows) < len(live):
            self._live_R = self._live_R[rows]
        self.offset_R = self.offset_R[: len(rows)] + 1
        return rows

    def feed(self, ids_R: Tensor) -> None:
        new = self._ids[:, -1].index_copy(0, self._live_R, ids_R)
        self._ids = torch.cat([self._ids, new[:, None]], 1)
        self._step(next_sequence_length=1)

    def _step(self, **options: object) -> None:
        model = self._policy.model
        inputs = model.prepare_inputs_for_generation(self._ids, **options, **self._state)
        output = self._policy.run(inputs)
        self._state = model._update_model_kwargs_for_generation(output, self._state, False)
        self.hidden_RW: Tensor = output.logits[self._live_R, -1]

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
        self._live_R = torch.arange(len(rows), device=index.device)


def can_pick_rows(policy: GeneralPolicy) -> bool:
    """Whether the rows of its cache can be copied and dropped. Some keep a state elsewhere."""
    if policy.device.type == "meta":
        return True
    ids = policy.codec.encode("One, two, three and four. Red, green, blue and yellow.")
    trees = [Tree(Prompt("", ids[:4], ()), [()]), Tree(Prompt("", ids[-4:], ()), [(), ()])]

    def states(can_pick: bool) -> Tensor:
        decoder = GeneralDecoder(policy, trees, can_pick)
        decoder.keep([False, True, True])
        decoder.feed(to_device(torch.tensor(ids[4:6]), policy.device))
        return decoder.hidden_RW.float()

    expected, rounding = states(False), torch.finfo(policy.compute_dtype).eps ** 0.5
    try:
        return bool((states(True) - expected).norm() <= rounding * expected.norm())
    except (RuntimeError, IndexError, AttributeError):
        return False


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
