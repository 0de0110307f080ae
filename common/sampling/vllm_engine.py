"""Samples with a vLLM engine that lives in the worker's own process."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

import torch
from PIL.Image import Image

from common.config.parts import VllmSettings
from common.errors import UserError
from common.models.policy import Policy
from common.models.prompt import Decoding, Prompt, TokenIds
from common.models.weights import as_published, plain_weights
from common.parallel.world import keep_until_parting
from common.sampling.sampler import STOP_TEXT, Completion, Given, Request, Start
from common.sampling.torch_settings import cpu_threads
from common.sampling.vllm_folder import model_folder
from common.sampling.vllm_scoring import banning, read_scores, scoring_settings
from common.sampling.vllm_start import start_llm
from common.sampling.vllm_sync import load_weights

# Bounds the noisy images that are in memory at once.
PROMPTS_AT_A_TIME = 256
BANNED = -1e9


class VllmSampler:
    def __init__(self, policy: Policy, config: VllmSettings, max_images: int) -> None:
        self._policy = policy
        self._on_gpu = policy.device.type == "cuda"
        # vLLM builds its model and processor from this folder, so it has our image settings. The
        # weights come from `wake` alone.
        self._held = ExitStack()
        folder = self._held.enter_context(model_folder(policy))
        with cpu_threads(torch.get_num_threads()):
            self._llm = start_llm(folder, policy, config, max_images)
            # On a GPU vLLM chooses one thread. That suits its loop, and not an offloaded optimizer.
            self._threads = torch.get_num_threads()
        if config.parallel.name != "single":
            # When it is garbage-collected, it destroys the workers' process groups.
            keep_until_parting(self._llm)
        self._awake = True
        self.sleep()

    def decode(self, ids: Sequence[int]) -> str:
        return self._policy.codec.decode(ids)

    def sleep(self) -> None:
        if self._awake and self._on_gpu:
            # Level 2 drops the weights, which are about to change, instead of keeping a copy.
            self._llm.sleep(level=2)
        self._awake = False

    def wake(self) -> None:
        if self._awake:
            return
        self._take_memory("weights")
        self.sync()
        self._take_memory("kv_cache")
        self._awake = True

    def sync(self) -> None:
        self._llm.apply_model(self._load_weights)
        # Cached prefixes and image embeddings come from the old weights.
        if not self._llm.reset_prefix_cache():
            raise RuntimeError("vLLM kept its prefix cache after the weights changed.")
        self._llm.llm_engine.reset_encoder_cache()

    def sample(self, requests: Iterable[Request], decoding: Decoding) -> list[list[Completion]]:
        remaining, completions = iter(requests), []
        while batch := list(islice(remaining, PROMPTS_AT_A_TIME)):
            # A request for each start: vLLM's own n gives child i the seed + i.
            inputs = [
                one for r in batch for one in self._inputs(r.prompt, [s.prefix for s in r.starts])
            ]
            settings = [self._settings(s, decoding, r.logprobs) for r in batch for s in r.starts]
            with cpu_threads(self._threads):
                outputs = iter(self._llm.generate(inputs, settings, use_tqdm=False))
            completions += [
                [_completion(next(outputs), request, start) for start in request.starts]
                for request in batch
            ]
        return completions

    def score(self, requests: Iterable[Given]) -> list[list[tuple[float, ...]]]:
        remaining, scores = iter(requests), []
        (model,) = self._llm.apply_model(lambda model: model)
        while batch := list(islice(remaining, PROMPTS_AT_A_TIME)):
            inputs, settings = [], []
            for given in batch:
                self._check(given)
                inputs += self._inputs(given.prompt, [ids[:-1] for ids in given.responses])
                settings += [scoring_settings(given.prompt, ids) for ids in given.responses]
            with cpu_threads(self._threads), banning(model, self._policy.banned_ids):
                outputs = iter(self._llm.generate(inputs, settings, use_tqdm=False))
            scores += [
                [_scores(next(outputs), given.prompt, ids) for ids in given.responses]
                for given in batch
            ]
        return scores

    def _check(self, given: Given) -> None:
        given.check(len(self._policy.codec.tokenizer), self._policy.banned_ids)
        tokens = len(given.prompt.ids) + max(map(len, given.responses), default=0)
        if tokens > (most := self._llm.model_config.max_model_len):
            raise UserError(
                f"A prompt and a response of {tokens} tokens cannot be scored, since vLLM was "
                f"started for {most}. Raise rollout.max_prompt_tokens, or score fewer tokens."
            )

    def _take_memory(self, tag: str) -> None:
        if self._on_gpu:
            torch.cuda.empty_cache()
            self._llm.wake_up(tags=[tag])

    def _load_weights(self, model: Any) -> None:
        weights = as_published(self._policy.model, plain_weights(self._policy))
        load_weights(model, self._llm.llm_engine.vllm_config, weights)

    def _inputs(self, prompt: Prompt, prefixes: Sequence[TokenIds]) -> list[dict[str, object]]:
        images = list(prompt.images)
        # With bare placeholders, since vLLM would expand expanded ones again.
        ids = self._policy.codec.chat_ids(prompt.text, len(images), prompt.system)
        media: dict[str, object] = {}
        if images:
            media["multi_modal_data"] = {"image": images}
            # Without these, vLLM would hash the pixels again for every start.
            media["multi_modal_uuids"] = {"image": [_image_id(image) for image in images]}
        return [{"prompt_token_ids": [*ids, *prefix], **media} for prefix in prefixes]

    def _settings(self, start: Start, decoding: Decoding, logprobs: bool = True) -> Any:
        from vllm import SamplingParams

        return SamplingParams(
            seed=start.seed,
            temperature=0.0 if decoding.greedy else decoding.temperature,
            top_p=decoding.top_p,
            top_k=decoding.top_k,
            max_tokens=start.room(decoding),
            min_tokens=max(
                0, min(decoding.min_new_tokens - len(start.prefix), start.room(decoding))
            ),
            stop=[STOP_TEXT],
            stop_token_ids=sorted(self._policy.codec.stop_ids),
            skip_special_tokens=False,
            logit_bias=dict.fromkeys(self._policy.banned_ids, BANNED) or None,
            logprobs=0 if logprobs else None,
            # No other request has this object, so vLLM need not copy its hundreds of biases.
            skip_clone=True,
        )


def _check_expansion(output: Any, prompt: Prompt, prefix: TokenIds) -> None:
    if tuple(output.prompt_token_ids) != (*prompt.ids, *prefix):
        raise RuntimeError("vLLM expanded a prompt to other tokens than the trainer's.")


def _scores(output: Any, prompt: Prompt, ids: TokenIds) -> tuple[float, ...]:
    _check_expansion(output, prompt, ids[:-1])
    return read_scores(output, ids)


def _completion(output: Any, request: Request, start: Start) -> Completion:
    _check_expansion(output, request.prompt, start.prefix)
    (result,) = output.outputs
    ids = tuple(result.token_ids)
    steps = zip(ids, result.logprobs, strict=True) if request.logprobs else ()
    logprobs = tuple(step[token].logprob for token, step in steps)
    return Completion(ids, logprobs, cut_off=result.finish_reason == "length")


def _image_id(image: Image) -> str:
    """From the pixels, since vLLM's caches take two images with one id for the same."""
    digest = hashlib.sha256(repr([image.mode, image.size]).encode())
    digest.update(image.tobytes())
    return digest.hexdigest()
