"""Samples from the model that TRL's GRPOTrainer is training."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from common.console import warn
from common.errors import UserError
from common.models.borrowed import BorrowedCodec, BorrowedPolicy, ChatPrompt, borrowing
from common.models.prompt import Decoding
from common.sampling.sampler import Completion, Given, Request
from common.sampling.transformers_engine import TransformersSampler
from common.seeding import derive_seed

# Each with the value at which it does nothing.
NOT_APPLIED = {"min_p": 0, "repetition_penalty": 1}
# TRL's model returns logits for every token, the prompt's too: 2.5 GB for these with Qwen.
SCORED_AT_A_TIME = 4096


class TRLSampler:
    def __init__(self, trainer: Any, batch_tokens: int) -> None:
        self._trainer, self._batch_tokens = trainer, batch_tokens
        options = {"chat_template": trainer.chat_template, **trainer.chat_template_kwargs}
        self.codec = BorrowedCodec(trainer.processing_class, trainer.eos_token_ids, options)

    @property
    def decoding(self) -> Decoding:
        setting = self._setting
        return Decoding(
            max_new_tokens=setting("max_new_tokens", "max_tokens", "max_completion_length"),
            min_new_tokens=setting("min_new_tokens", "min_tokens") or 0,
            temperature=setting("temperature"),
            top_p=setting("top_p") or 1.0,
            # vLLM's word for no limit is -1.
            top_k=max(setting("top_k") or 0, 0),
        )

    def decode(self, ids: Sequence[int]) -> str:
        return self.codec.decode(ids)

    def sample(self, requests: Iterable[Request], decoding: Decoding) -> list[list[Completion]]:
        sampler = self._sampler
        with borrowing(self._trainer.model):
            return sampler.sample(map(_with_own_seeds, requests), decoding)

    def score(self, requests: Iterable[Given]) -> list[list[tuple[float, ...]]]:
        scorer = self._scorer
        with borrowing(self._trainer.model):
            return scorer.score(requests)

    @cached_property
    def _scorer(self) -> TransformersSampler:
        if obstacle := self._obstacle():
            raise UserError(
                f"A reward term cannot score tokens in TRL {obstacle}. faithful-rl's own trainer "
                "scores them with parallel=zero3 and engine=vllm too."
            )
        return self._borrow(min(self._batch_tokens, SCORED_AT_A_TIME))

    @cached_property
    def _sampler(self) -> TransformersSampler:
        """On first use, since RLRR needs none and so works where this is refused."""
        if obstacle := self._obstacle():
            raise UserError(
                f"SCS cannot resample in TRL {obstacle}. reward=rlrr needs no resamples, and "
                "faithful-rl's own trainer runs SCS with parallel=zero3 and engine=vllm."
            )
        for name, neutral in NOT_APPLIED.items():
            if (value := self._setting(name)) not in (None, neutral):
                warn(f"SCS resamples without TRL's {name}={value}.")
        if self._trainer.use_vllm:
            warn("SCS resamples with transformers from the trained weights, and not with vLLM.")
        return self._borrow(self._batch_tokens)

    def _borrow(self, batch_tokens: int) -> TransformersSampler:
        model = self._trainer.model
        # PEFT has put its adapters into the layers of this one.
        model = model.get_base_model() if hasattr(model, "get_base_model") else model
        return TransformersSampler(BorrowedPolicy(model, self.codec), batch_tokens)

    def _obstacle(self) -> str | None:
        trainer = self._trainer
        zero = trainer.accelerator.state.deepspeed_plugin
        adapter = getattr(trainer.model, "active_peft_config", None)
        if trainer.is_fsdp_enabled or (zero and zero.zero_stage == 3):
            return "under ZeRO-3 or FSDP, where no process has the whole model. Use DDP or ZeRO-2"
        if trainer.tools or trainer.environment_factories or trainer.rollout_func:
            return "with tools, environments or a rollout_func, whose turns it cannot take again"
        if adapter and adapter.is_prompt_learning:
            return "with an adapter that adds tokens to the prompt. Use LoRA"
        if self._setting("max_new_tokens", "max_tokens", "max_completion_length") is None:
            return "with max_completion_length=None. Give it a number"
        return None

    def _setting(self, *names: str) -> Any:
        """`generation_kwargs` come first, as in TRL. vLLM has other names for some."""
        given = vars(self._trainer) | (self._trainer.args.generation_kwargs or {})
        return next((given[name] for name in names if name in given), None)


def _with_own_seeds(request: Request) -> Request:
    """Each process numbers its part of a group from 0, and the parts must not draw alike."""
    prompt = request.prompt
    if not (isinstance(prompt, ChatPrompt) and prompt.first_sample):
        return request
    starts = [replace(s, seed=derive_seed(s.seed, prompt.first_sample)) for s in request.starts]
    return replace(request, starts=starts)
