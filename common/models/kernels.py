"""Chains of elementwise work, each compiled into one kernel for any number of rows.

Each is a torch operator with a backward pass of its own, so it keeps only its inputs for that
pass, and `task=plan` counts it as the one operation that it is. Sums are in float32.

Axes: N rows, W a row's width, V the vocabulary, H heads, D head size.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor

# Each width, type and temperature is one, and a process may train several models in turn.
MOST_VARIANTS = 256


def _kernel(*row_arguments: int) -> Callable[[Callable[..., Any]], Any]:
    """Makes an operator. The arguments at these places have the rows as their first axis."""

    def register(formula: Callable[..., Any]) -> Any:
        compiled = cache(lambda: _compile(formula))

        @wraps(formula)
        def run(*arguments: Any) -> Any:
            plain = [_plain(a) if isinstance(a, Tensor) else a for a in arguments]
            # The compiler tells autocast's settings apart even while it is off.
            off = torch.autocast(plain[0].device.type, torch.bfloat16, False, cache_enabled=False)
            with torch.no_grad(), off:
                # The compiler would make a kernel of its own for a single row.
                if len(plain[0]) < 2:
                    return formula(*plain)
                for place in row_arguments:
                    torch._dynamo.maybe_mark_dynamic(plain[place], 0)
                return compiled()(*plain)

        def sizes(*arguments: Any) -> Any:
            return formula(*(a.contiguous() if isinstance(a, Tensor) else a for a in arguments))

        name = f"faithful_rl::{formula.__name__.lstrip('_')}"
        operator = torch.library.custom_op(name, run, mutates_args=())
        operator.register_fake(sizes)
        return operator

    return register


def _compile(formula: Callable[..., Any]) -> Callable[..., Any]:
    settings: dict[str, Any] = {
        # That fusion is chosen by the number of rows, so longer micro-batches would compile again.
        "options": {"triton.mix_order_reduction": False},
        "recompile_limit": MOST_VARIANTS,
    }
    return torch.compile(formula, fullgraph=True, dynamic=False, **settings)


def _plain(tensor: Tensor) -> Tensor:
    """The compiler would make another kernel for other strides, or for a slice's offset."""
    tensor = tensor.detach().contiguous()
    return tensor.clone() if tensor.storage_offset() else tensor


def _differentiate(operator: Any, gradient: Any, inputs_with_gradient: int) -> None:
    """`gradient` takes the output's gradient and the inputs, and gives those of the first few."""

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*(one for one in inputs if isinstance(one, Tensor)))
        ctx.numbers = [one for one in inputs if not isinstance(one, Tensor)]

    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs = *ctx.saved_tensors, *ctx.numbers
        found = gradient(upstream, *inputs)
        first = found if inputs_with_gradient > 1 else (found,)
        return *first, *[None] * (len(inputs) - inputs_with_gradient)

    operator.register_autograd(backward, setup_context=remember)


def _inverse_rms(x_NW: Tensor, epsilon: float) -> Tensor:
    return (x_NW.float().square().mean(-1, keepdim=True) + epsilon).rsqrt()


@_kernel(0)
def rms_norm(x_NW: Tensor, weight_W: Tensor, epsilon: float) -> Tensor:
    return weight_W * (x_NW * _inverse_rms(x_NW, epsilon)).to(x_NW.dtype)


@_kernel(0, 1)
def _rms_norm_gradient(
    upstream_NW: Tensor, x_NW: Tensor, weight_W: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:
    scale_N1 = _inverse_rms(x_NW, epsilon)
    unit_NW, weighted_NW = x_NW * scale_N1, upstream_NW.float() * weight_W
    along_N1 = (weighted_NW * unit_NW).mean(-1, keepdim=True)
    of_x = scale_N1 * (weighted_NW - unit_NW * along_N1)
    return of_x.to(x_NW.dtype), (upstream_NW * unit_NW).sum(0).to(weight_W.dtype)


@_kernel(0, 1)
def swiglu(gate_NW: Tensor, up_NW: Tensor) -> Tensor:
    return (torch.nn.functional.silu(gate_NW.float()) * up_NW).to(up_NW.dtype)


@_kernel(0, 1, 2)
def _swiglu_gradient(upstream_NW: Tensor, gate_NW: Tensor, up_NW: Tensor) -> tuple[Tensor, Tensor]:
    open_NW = gate_NW.float().sigmoid()
    passed_NW = upstream_NW * open_NW
    of_gate = passed_NW * up_NW * (1 + gate_NW * (1 - open_NW))
    return of_gate.to(gate_NW.dtype), (passed_NW * gate_NW).to(up_NW.dtype)


def _turn(x_NHD: Tensor, cos_ND: Tensor, sin_ND: Tensor) -> Tensor:
    first, second = x_NHD.float().chunk(2, -1)
    turned = x_NHD.float() * cos_ND[:, None] + torch.cat([-second, first], -1) * sin_ND[:, None]
    return turned.to(x_NHD.dtype)


@_kernel(0, 1, 2)
def rotary(x_NHD: Tensor, cos_ND: Tensor, sin_ND: Tensor) -> Tensor:
    """The two halves of a head have the same angles."""
    return _turn(x_NHD, cos_ND, sin_ND)


@_kernel(0, 1, 2, 3)
def _rotary_gradient(upstream_NHD: Tensor, x_NHD: Tensor, cos_ND: Tensor, sin_ND: Tensor) -> Tensor:
    return _turn(upstream_NHD, cos_ND, -sin_ND)


def _allowed_logits(
    logits_NV: Tensor, is_early_N: Tensor, is_banned_V: Tensor, is_stop_V: Tensor, heat: float
) -> Tensor:
    is_barred_NV = is_banned_V | (is_early_N[:, None] & is_stop_V)
    return (logits_NV.float() / heat).masked_fill(is_barred_NV, -torch.inf)


@_kernel(0, 1, 2)
def token_logprobs(
    logits_NV: Tensor,
    ids_N: Tensor,
    is_early_N: Tensor,
    is_banned_V: Tensor,
    is_stop_V: Tensor,
    temperature: float,
) -> Tensor:
    """A stop token is barred in the rows that are early, and a banned one in all."""
    allowed_NV = _allowed_logits(logits_NV, is_early_N, is_banned_V, is_stop_V, temperature)
    # A sum and not a gather, for which the compiler would write out the float32 logits.
    chosen_N = allowed_NV.where(_one_hot(ids_N, logits_NV), 0).sum(-1)
    return chosen_N - allowed_NV.logsumexp(-1)


@_kernel(0, 1, 2, 3)
def _token_logprobs_gradient(
    upstream_N: Tensor,
    logits_NV: Tensor,
    ids_N: Tensor,
    is_early_N: Tensor,
    is_banned_V: Tensor,
    is_stop_V: Tensor,
    temperature: float,
) -> Tensor:
    allowed_NV = _allowed_logits(logits_NV, is_early_N, is_banned_V, is_stop_V, temperature)
    chances_NV = (allowed_NV - allowed_NV.logsumexp(-1, keepdim=True)).exp()
    slope_NV = _one_hot(ids_N, logits_NV).float() - chances_NV
    return (slope_NV * (upstream_N[:, None] / temperature)).to(logits_NV.dtype)


def _chances_and_logs(allowed_NV: Tensor) -> tuple[Tensor, Tensor]:
    """A barred token's log is given as 0, since it is only ever multiplied by its chance."""
    logprobs_NV = allowed_NV - allowed_NV.logsumexp(-1, keepdim=True)
    return logprobs_NV.exp(), logprobs_NV.masked_fill(allowed_NV == -torch.inf, 0)


@_kernel(0, 1)
def token_entropy(
    logits_NV: Tensor,
    is_early_N: Tensor,
    is_banned_V: Tensor,
    is_stop_V: Tensor,
    temperature: float,
) -> Tensor:
    """A kernel of its own, so that asking for it cannot change how the log-probs are rounded."""
    allowed_NV = _allowed_logits(logits_NV, is_early_N, is_banned_V, is_stop_V, temperature)
    chances_NV, logprobs_NV = _chances_and_logs(allowed_NV)
    return -(chances_NV * logprobs_NV).sum(-1)


@_kernel(0, 1, 2)
def _token_entropy_gradient(
    upstream_N: Tensor,
    logits_NV: Tensor,
    is_early_N: Tensor,
    is_banned_V: Tensor,
    is_stop_V: Tensor,
    temperature: float,
) -> Tensor:
    allowed_NV = _allowed_logits(logits_NV, is_early_N, is_banned_V, is_stop_V, temperature)
    chances_NV, logprobs_NV = _chances_and_logs(allowed_NV)
    slope_NV = chances_NV * ((chances_NV * logprobs_NV).sum(-1, keepdim=True) - logprobs_NV)
    return (slope_NV * (upstream_N[:, None] / temperature)).to(logits_NV.dtype)


def _one_hot(ids_N: Tensor, logits_NV: Tensor) -> Tensor:
    return ids_N[:, None] == torch.arange(logits_NV.size(1), device=ids_N.device)


_differentiate(rms_norm, _rms_norm_gradient, 2)
_differentiate(swiglu, _swiglu_gradient, 2)
_differentiate(rotary, _rotary_gradient, 1)
_differentiate(token_logprobs, _token_logprobs_gradient, 1)
_differentiate(token_entropy, _token_entropy_gradient, 1)
