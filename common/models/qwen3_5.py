"""Qwen3.5: Qwen3-VL's tower without deepstack, and linear attention in most layers.

Axes: L packed tokens, C channels, B sequences, T tokens of a sequence, H heads, D head size.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.activations import ACT2FN
from transformers.models.qwen3_5 import modeling_qwen3_5

from common.models.attention import Layout
from common.models.qwen2_5_vl import Qwen25VL
from common.models.qwen_tower import interpolated_layout
from common.models.text_only import TextOnly


class Qwen35Text(TextOnly):
    def speed_up(self, model: Any, fused: bool) -> None:
        _share_states(model)


class Qwen35(Qwen25VL):
    def _tower_layout(self, tower: Any, grids: Tensor) -> dict[str, object]:
        return interpolated_layout(tower, grids)

    def speed_up(self, model: Any, fused: bool) -> None:
        super().speed_up(model, fused)
        _share_states(model)


@contextmanager
def plain_delta_rules() -> Iterator[None]:
    """Inside, both paths do without flash-linear-attention, which is not made for float32."""
    names = "torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule"
    rules = {name: getattr(modeling_qwen3_5, name) for name in names}
    vars(modeling_qwen3_5).update({name: inspect.unwrap(rule) for name, rule in rules.items()})
    try:
        yield
    finally:
        vars(modeling_qwen3_5).update(rules)


def _share_states(model: Any) -> None:
    for layer in model.get_decoder().layers:
        if hasattr(layer, "linear_attn"):
            layer.linear_attn.__class__ = SharedDeltaNet


class SharedDeltaNet(modeling_qwen3_5.Qwen3_5GatedDeltaNet):  # type: ignore[misc]
    """Calls each of its modules once, whatever the pack holds, as ZeRO-3 needs."""

    def forward(self, hidden_states: Tensor, layout: Layout, **unused: object) -> Tensor:
        hidden_LC, size = hidden_states[0], self.head_v_dim
        row, places_L = layout.with_context(
            self.layer_idx, self.in_proj_qkv(hidden_LC), self.conv_kernel_size - 1
        )
        mixed_LC = ACT2FN[self.activation](self.conv1d(row.T[None])[0].T.index_select(0, places_L))
        qk_LC, v_LC = mixed_LC.split([2 * self.key_dim, self.value_dim], 1)
        q_LHD, k_LHD = qk_LC.unflatten(1, (2, self.num_k_heads, -1)).unbind(1)
        step_LH = torch.nn.functional.softplus(self.in_proj_a(hidden_LC).float() + self.dt_bias)
        log_decay_LH = -self.A_log.float().exp() * step_LH
        strength_LH = self.in_proj_b(hidden_LC).sigmoid()
        inputs = q_LHD, k_LHD, v_LC.unflatten(1, (-1, size)), log_decay_LH, strength_LH
        read_LHD = layout.recur(self.layer_idx, _delta_rule, inputs)
        gated = self.norm(read_LHD.reshape(-1, size), self.in_proj_z(hidden_LC).reshape(-1, size))
        output: Tensor = self.out_proj(gated.reshape(1, len(hidden_LC), -1))
        return output


def _delta_rule(inputs: Sequence[Tensor], state: Tensor | None) -> tuple[Tensor, Tensor]:
    """transformers' functions, which call flash-linear-attention's kernels if it is installed."""
    q_BTHD, k_BTHD, v_BTHD, log_decay_BTH, strength_BTH = inputs
    rule = modeling_qwen3_5.torch_chunk_gated_delta_rule
    # The kernel for single tokens has no backward pass.
    if q_BTHD.size(1) == 1 and not torch.is_grad_enabled():
        rule = modeling_qwen3_5.torch_recurrent_gated_delta_rule
    if not q_BTHD.is_cuda:
        # transformers would hand the kernels any tensor, even a plan's.
        rule = inspect.unwrap(rule)
    sharing = v_BTHD.size(2) // q_BTHD.size(2)
    result: tuple[Tensor, Tensor] = rule(
        q_BTHD.repeat_interleave(sharing, 2),
        k_BTHD.repeat_interleave(sharing, 2),
        v_BTHD,
        g=log_decay_BTH,
        beta=strength_BTH,
        initial_state=state,
        output_final_state=True,
        use_qk_l2norm_in_kernel=True,
    )
    return result
