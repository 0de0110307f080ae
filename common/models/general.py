"""The general path: any model's own forward pass, on a padded batch with a row for each response.

Axes: B rows, T tokens of the longest row, W the model's width.
"""

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from common.data.question import Question
from common.models.devices import to_device
from common.models.logits import run_to_head
from common.models.packing import Tree
from common.models.padding import pad_trees
from common.models.policy import Policy


class GeneralPolicy(Policy):
    shares_prompts = False

    def response_states(self, trees: Sequence[Tree]) -> tuple[Tensor, Tensor]:
        rows = [Tree(tree.prompt, [branch[:-1] for branch in tree.branches]) for tree in trees]
        if self._must_run_tower and not any(tree.prompt.images for tree in trees):
            rows.append(self._row_with_image)
        batch = pad_trees(rows, self.codec, "right")
        inputs = self.placed(batch.of_tokens | batch.of_images)
        # No token sees the padding that follows it, and a mask would rule out the flash kernel.
        del inputs["attention_mask"]
        states_BTW = self.run(inputs | {"use_cache": False}).logits
        ends = [(len(tree.prompt.ids) - 1, len(one)) for tree in trees for one in tree.branches]
        places = [
            (row * states_BTW.size(1) + end + offset, offset)
            for row, (end, length) in enumerate(ends)
            for offset in range(length)
        ]
        place_N, offset_N = to_device(torch.tensor(places), self.device).unbind(1)
        return states_BTW.flatten(0, 1).index_select(0, place_N), offset_N

    def placed(self, inputs: Mapping[str, Tensor]) -> dict[str, Any]:
        moved = {name: to_device(values, self.device) for name, values in inputs.items()}
        # Some tokenizers give these to a model that has no use for them, and `generate` refuses.
        if "token_type_ids" not in inspect.signature(self.model.forward).parameters:
            moved.pop("token_type_ids", None)
        return {
            name: values.to(self.compute_dtype) if values.is_floating_point() else values
            for name, values in moved.items()
        }

    def run(self, inputs: dict[str, Any]) -> Any:
        """The model's output, with the states that `head` takes in the place of its logits."""
        output, self.head.finish = run_to_head(self.model, inputs)
        return output

    @cached_property
    def _row_with_image(self) -> Tree:
        question = Question("", "?", (), None, (Image.new("RGB", (56, 56), "grey"),))
        return Tree(self.codec.prompt(question), [()])
