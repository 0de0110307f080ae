"""Runs a model's own forward pass without computing its logits.

The model is handed a symbol in their place. What it does to that symbol, such as scaling or capping
it, is recorded, so that `Head` can do the same to one chunk of real logits at a time.
"""

import operator
from collections.abc import Callable
from typing import Any

from torch import Tensor, fx, nn

from common.errors import UserError

Finish = Callable[[Tensor], Tensor]


class _Logits(fx.Proxy):
    def __setitem__(self, key: object, value: object) -> None:
        self.tracer.create_proxy("call_function", operator.setitem, (self, key, value), {})


class _Tracer(fx.proxy.GraphAppendingTracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Logits(node, self)


class _Recorder(nn.Module):
    """Stands in for the output layer."""

    states: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.graph = fx.Graph()
        # Some models ask for its type. As data, it is not a weight that ZeRO would look after.
        self.weight = weight.data

    def forward(self, states: Tensor) -> fx.Proxy:
        self.states = states
        return _Tracer(self.graph).create_proxy("placeholder", "logits", (), {})

    def take_logits(self, model: nn.Module, inputs: object, output: Any) -> None:
        self.graph.output(output.logits.node)
        output["logits"] = self.states


def run_to_head(model: Any, inputs: dict[str, Any]) -> tuple[Any, Finish]:
    """The model's output, whose `logits` are the states that enter its output layer.

    Also gives the function that turns that layer's output [tokens, vocabulary] into logits.
    """
    layer = model.get_output_embeddings()
    recorder = _Recorder(layer.weight)
    # First, so that ZeRO's hooks see only tensors.
    hook = model.register_forward_hook(recorder.take_logits, prepend=True)
    model.set_output_embeddings(recorder)
    try:
        output = model(**inputs)
    except fx.proxy.TraceError as error:
        raise UserError(
            f"A {model.config.model_type} model cannot be trained here, since it reads the values "
            "of its own logits."
        ) from error
    finally:
        model.set_output_embeddings(layer)
        hook.remove()
    if all(node.op in ("placeholder", "output") for node in recorder.graph.nodes):
        return output, lambda logits_NV: logits_NV
    graph = recorder.graph
    return output, lambda logits_NV: fx.Interpreter(nn.Module(), graph=graph).run(logits_NV[None])[
        0
    ]
