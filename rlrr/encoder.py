"""Sentence embeddings."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from common.errors import UserError

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

Embeddings = NDArray[np.float32]


class Encoder:
    """A sentence-transformers model from the hub or a folder, loaded when it is first used."""

    def __init__(self, name: str = DEFAULT_ENCODER) -> None:
        self.name = name

    def embed(self, texts: Sequence[str]) -> Embeddings:
        """One row of length 1 for each text. A text that occurs twice is embedded once."""
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        # JSON can hold half a surrogate pair, which the tokenizer refuses.
        distinct = [text.encode(errors="replace").decode() for text in rows]
        embeddings = self._model.encode(
            distinct or [""], batch_size=64, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(embeddings, np.float32)[[rows[text] for text in texts]]

    @cached_property
    def _model(self) -> Any:
        import torch
        from safetensors import SafetensorError
        from sentence_transformers import SentenceTransformer

        from common.models.linear import use_fast_linears
        from common.models.loading import quieten_libraries

        quieten_libraries()
        source = str(Path(self.name).expanduser()) if self.name.startswith("~") else self.name
        # Plain "cuda" is the device that this worker has chosen.
        device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            # From 5.25 on, transformers would otherwise fetch kernels from the hub and run them.
            options = {"use_safetensors": True, "use_kernels": False}
            model = SentenceTransformer(source, device=device, model_kwargs=options)
        except (OSError, ValueError, SafetensorError) as error:
            raise UserError(
                f"The encoder {self.name} cannot be loaded. Name a sentence-transformers model "
                f"with safetensors weights, on the hub or in a folder. {error}"
            ) from error
        use_fast_linears(model)
        return model
