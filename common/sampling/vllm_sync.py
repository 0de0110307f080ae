"""Puts new weights into a running vLLM model."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor


def load_weights(model: Any, settings: Any, weights: Iterable[tuple[str, Tensor]]) -> None:
    """`settings` is the engine's `VllmConfig`, and the weights are as a model's files have them."""
    from vllm.config import set_current_vllm_config
    from vllm.model_executor.model_loader import reload

    device = settings.device_config.device
    if device.type == "cpu":
        _forget_expert_kernels(model)
    # vLLM lays some weights out anew for its kernels, such as those of experts. Between these two
    # calls it does so again, into the memory that its CUDA graphs have recorded.
    with set_current_vllm_config(settings):
        reload.start_reload(model)
        try:
            loaded = model.load_weights(weights)
        finally:
            reload.finish_reload(model, settings.model_config, device)
    if missed := sorted({name for name, _ in model.named_parameters()} - set(loaded)):
        raise RuntimeError(f"The sync left out {len(missed)} of vLLM's weights: {missed[:5]}")


def _forget_expert_kernels(model: Any) -> None:
    """On a CPU, vLLM packs the experts' weights only as it builds their kernel."""
    for module in model.modules():
        if hasattr(module, "moe_kernel"):
            module.moe_kernel = None
