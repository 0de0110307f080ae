"""A user's loss or baseline: a function in their own file, called with the arguments it names.

Axes: S sequences, T tokens of the longest, N all their tokens; Q questions, G responses to one.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch import config as compiler_config
from torch.nn.utils.rnn import pad_sequence

from common.errors import UserError
from common.importing import describe_error, import_function, place_of
from common.memory.shortage import OutOfMemory, memory_for
from common.parallel.watchdog import watched
from common.training.advantages import BASELINES, Rewards
from common.training.losses import CLIP_FRACTION, Losses, MicroBatch

LOSS_ARGUMENTS = ("logprobs", "old_logprobs", "advantages", "mask", "entropy", "reference_logprobs")
BASELINE_ARGUMENTS = ("rewards", "terms", "alphas")
# So that no name can take the place of one of our own.
METRIC_PREFIX = "loss/"


class _Function:
    def __init__(self, key: str, target: str, offered: Sequence[str], always: int) -> None:
        """`**kwargs` gets the first `always` arguments. The others cost too much to guess at."""
        self._label, self._function = f"{key}={target}", import_function(key, target)
        try:
            signature = inspect.signature(self._function)
            takes_all = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
            unasked = offered[:always] if takes_all else ()
            self.arguments = [n for n in offered if n in signature.parameters or n in unasked]
            signature.bind(**dict.fromkeys(self.arguments))
        except (TypeError, ValueError) as error:
            raise self._fault(
                f"cannot be called ({error}). It can take these keyword arguments: "
                f"{', '.join(offered)}."
            ) from None

    def _fault(self, what: str) -> UserError:
        return UserError(f"{self._label} {what}")

    def _call(self, keywords: Mapping[str, object]) -> Any:
        return self._guarded(lambda: self._function(**keywords), "raised")

    def _guarded(self, work: Callable[[], Any], failure: str) -> Any:
        with watched(self._label, "", place_of):
            try:
                # With donated buffers, a compiled loss could be differentiated only once.
                with memory_for(None), compiler_config.patch(donated_buffer=False):
                    return work()
            except OutOfMemory:
                raise
            except (Exception, SystemExit) as error:
                raise self._fault(f"{failure} {describe_error(error)}.") from error

    def _shaped(self, returned: object, like: Tensor, wanted: str) -> Tensor:
        if isinstance(returned, Tensor) and returned.shape == like.shape:
            return returned
        raise self._fault(
            f"returned {_describe(returned)}. It must return {wanted}, here {list(like.shape)}."
        )


class CustomLoss(_Function):
    def __init__(self, target: str) -> None:
        super().__init__("algorithm.loss", target, LOSS_ARGUMENTS, always=4)

    def __call__(self, batch: MicroBatch) -> Losses:
        def padded(values_N: Tensor | None) -> Tensor:
            assert values_N is not None
            return pad_sequence(list(values_N.split(list(batch.lengths))), batch_first=True)

        is_token_N = torch.ones_like(batch.logprobs_N, dtype=torch.bool)
        flat = batch.logprobs_N, batch.old_N, batch.advantages_N, is_token_N
        offered = dict(
            zip(LOSS_ARGUMENTS, (*flat, batch.entropy_N, batch.reference_N), strict=True)
        )
        given = {name: padded(offered[name]) for name in self.arguments}
        # Copies, so that a function that writes into its arguments leaves these as they are.
        returned = self._call({name: values.clone() for name, values in given.items()})
        is_pair = isinstance(returned, tuple) and len(returned) == 2
        losses, metrics = returned if is_pair else (returned, {})
        mask_ST = padded(is_token_N)
        wanted = "each token's loss, as a tensor of [sequences, tokens]"
        losses_N = self._shaped(losses, mask_ST, wanted).to(mask_ST.device)[mask_ST]
        gradients = self._gradients(losses_N, [one for one in given.values() if one.requires_grad])
        # A model that has diverged is not the function's fault, and its update is skipped.
        if batch.logprobs_N.isfinite().all():
            if not losses_N.isfinite().all():
                raise self._fault(
                    "returned NaN or infinity for a token. Every loss under `mask` must be finite."
                )
            if not all(gradient_ST[mask_ST].isfinite().all() for gradient_ST in gradients):
                raise self._fault(
                    "has a gradient that is NaN or infinite. Look for a root or a logarithm of 0, "
                    "also in a branch that `torch.where` does not take."
                )
        if not isinstance(metrics, Mapping):
            raise self._fault(f"returned {_describe(metrics)} beside its loss, not a dict.")
        return Losses(losses_N, dict(self._metric(*item, mask_ST) for item in metrics.items()))

    def _gradients(self, losses_N: Tensor, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Through the function alone, so that its fault does not show in the model's backward."""

        def differentiate() -> Sequence[Tensor | None]:
            if not (losses_N.requires_grad and arguments):
                return ()
            total = losses_N.sum()
            return torch.autograd.grad(total, arguments, retain_graph=True, allow_unused=True)

        found = self._guarded(differentiate, "cannot be differentiated:")
        if not (gradients := [gradient for gradient in found if gradient is not None]):
            raise self._fault("returned a loss with no gradient. Compute it from `logprobs`.")
        return gradients

    def _metric(self, name: object, value: object, mask_ST: Tensor) -> tuple[str, Tensor]:
        try:
            values = torch.as_tensor(value, dtype=torch.float32, device=mask_ST.device)
            values_N = values.detach().expand_as(mask_ST)[mask_ST]
            is_sound = values.numel() == 1 or values.dim() == 2
        except (TypeError, ValueError, RuntimeError):
            is_sound = False
        if not is_sound:
            raise self._fault(
                f"returned {_describe(value)} as the metric {name}. A metric is a number, or a "
                "tensor of [sequences, tokens]."
            )
        return CLIP_FRACTION if name == CLIP_FRACTION else f"{METRIC_PREFIX}{name}", values_N


class CustomBaseline(_Function):
    def __init__(self, target: str) -> None:
        super().__init__("algorithm.baseline", target, BASELINE_ARGUMENTS, always=3)

    def __call__(self, rewards: Rewards) -> Tensor:
        # Copies, so that a function that changes its arguments changes nothing else.
        offered = {
            "rewards": rewards.total_QG.clone(),
            "terms": {name: values.nan_to_num() for name, values in rewards.terms_QG.items()},
            "alphas": dict(rewards.alphas),
        }
        returned = self._call({name: offered[name] for name in self.arguments})
        wanted = "each response's score, as a tensor of [questions, samples]"
        scores_QG = self._shaped(returned, rewards.total_QG, wanted).detach().cpu().double()
        if not scores_QG.isfinite().all():
            raise self._fault(
                "returned NaN or infinity. Every score must be finite, also in a group whose "
                "rewards are equal."
            )
        return scores_QG


def find_baseline(name: str) -> Callable[[Rewards], Tensor]:
    return BASELINES.get(name) or CustomBaseline(name)


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of {list(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"
