"""Which part of a model lies between the pixels and the language model."""

from typing import Any

from torch import nn


def vision_weights(model: Any) -> list[nn.Parameter]:
    """Those outside the language model, which include any that belong to no tower or projector."""
    if model.config.get_text_config() is model.config:
        return []
    parts = model.get_decoder(), model.get_input_embeddings(), model.get_output_embeddings()
    language = {weight for part in parts for weight in part.parameters()}
    return [weight for weight in model.parameters() if weight not in language]
