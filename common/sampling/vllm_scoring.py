"""Has vLLM score given tokens.

All of a response but its last token is sent as the end of the prompt. The last is looked up in the
one step that vLLM must decode anyway, so whatever fitted as it was sampled also fits now.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from common.models.prompt import Prompt, TokenIds


def scoring_settings(prompt: Prompt, ids: TokenIds) -> Any:
    """Not `prompt_logprobs`, which computes logits for every token of the prompt as well."""
    from vllm import SamplingParams

    *given, last = ids
    return SamplingParams(
        temperature=0.0,
        max_tokens=1,
        detokenize=False,
        logprob_token_ids=[last],
        prompt_logprob_token_ids=np.array(given)[:, None] if given else None,
        prompt_logprob_start=len(prompt.ids) - 1 if given else None,
        # It then reads the cache up to that start, so responses share their prompt's work.
        skip_reading_prefix_cache=False,
        skip_clone=True,
    )


def read_scores(output: Any, ids: TokenIds) -> tuple[float, ...]:
    given = output.prompt_token_id_logprobs
    (step,) = output.outputs[0].logprobs
    scores = (*([] if given is None else given[:, 0].tolist()), step[ids[-1]].logprob)
    if len(scores) != len(ids):
        raise RuntimeError(f"vLLM scored {len(scores)} of a response's {len(ids)} tokens.")
    return scores


@contextmanager
def banning(model: Any, banned_ids: Sequence[int]) -> Iterator[None]:
    """Inside, vLLM's model gives these tokens no chance. `logit_bias` skips a prompt's logits."""
    compute_logits = model.compute_logits

    @cache
    def banned_on(device: torch.device) -> Tensor:
        return torch.tensor(banned_ids, dtype=torch.long, device=device)

    def without_banned(hidden_NW: Tensor) -> Tensor:
        logits_NV: Tensor = compute_logits(hidden_NW)
        return logits_NV.index_fill_(1, banned_on(logits_NV.device), -torch.inf)

    with mock.patch.object(model, "compute_logits", without_banned):
        yield
