"""A vision-language model as RL uses it: on packs, with log-probs for response tokens only."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from common.models.attention import Layout
from common.models.codec import Codec
from common.models.devices import to_device
from common.models.features import FeatureCache
from common.models.head import Head
from common.models.packing import Pack, Tree, pack_trees
from common.models.prompt import Decoding


class Policy(nn.Module):
    shares_prompts = True
    """False on the general path, where every response has a padded row with its own prompt."""

    def __init__(
        self, model: Any, codec: Codec, dtype: str, frozen_features: FeatureCache | None
    ) -> None:
        """`frozen_features` is for a frozen vision tower. A reference model may share it."""
        super().__init__()
        self.model = model
        self.codec = codec
        self.dtype = dtype
        self.frozen_features = frozen_features
        self.in_lockstep = False
        """Under ZeRO, every worker must run the same modules, with or without an image."""
        self.master_of: Callable[[nn.Parameter], Tensor] = lambda weight: weight.data
        """A weight's exact value, which a backend may keep apart. Every worker must ask."""
        projection = model.get_output_embeddings()
        unspellable = range(len(codec.tokenizer), projection.out_features)
        # InternVL's tokenizer has a token for videos that lies beyond its head.
        placeholders = (n for n in codec.family.vision_token_ids() if n < projection.out_features)
        self.banned_ids = sorted({*placeholders, *unspellable})
        self.head = Head(projection, self.banned_ids, codec.stop_ids)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    @property
    def compute_dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.dtype)
        return dtype

    @property
    def _must_run_tower(self) -> bool:
        return self.in_lockstep and self.codec.family.sees_images and self.frozen_features is None

    def autocast(self, keep_casts: bool = False) -> torch.autocast:
        """For trained weights that are still float32, as they are until a backend takes them.

        Keeping the cast weights speeds up decoding, at the price of a whole copy of them.
        """
        is_on = any(weight.dtype != self.compute_dtype for weight in self.parameters())
        device = "cuda" if self.device.type == "cuda" else "cpu"
        return torch.autocast(device, torch.bfloat16, is_on, cache_enabled=keep_casts)

    def cache_bytes_per_token(self) -> int:
        text = self.model.config.get_text_config()
        head_size = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        heads = getattr(text, "num_key_value_heads", None) or text.num_attention_heads
        numbers = 2 * text.num_hidden_layers * heads * head_size
        return int(numbers * self.compute_dtype.itemsize)

    def forward(self, trees: Sequence[Tree], decoding: Decoding) -> Tensor:
        """The log-prob of every token of every branch, in order, as one flat tensor."""
        targets = [token for tree in trees for branch in tree.branches for token in branch]
        with self.autocast():
            hidden_NW, offset_N = self.response_states(trees)
            ids_N = to_device(torch.tensor(targets), self.device)
            logprobs: Tensor = self.head(hidden_NW, offset_N, ids_N, decoding)
        return logprobs

    def response_states(self, trees: Sequence[Tree]) -> tuple[Tensor, Tensor]:
        """The state that predicts each token of each branch, and that token's offset in it."""
        pack = self.pack([Tree(t.prompt, [branch[:-1] for branch in t.branches]) for t in trees])
        in_branch = pack.layout.in_branches
        hidden_LW = self.hidden_states(self.embed(pack), pack.positions, pack.layout)
        return hidden_LW.index_select(0, in_branch), pack.offset_L[in_branch]

    def pack(self, trees: Sequence[Tree]) -> Pack:
        family = self.codec.family
        positions = partial(family.positions, self.model)
        return pack_trees(trees, positions, self.device, family.two_way_spans)

    def embed(self, pack: Pack) -> Tensor:
        family = self.codec.family
        embeddings_LW = self.embed_tokens(pack.ids_L)
        images = [image for prompt in pack.prompts for image in prompt.images]
        if not images:
            if not self._must_run_tower:
                return embeddings_LW
            (unused,) = family.encode(self.model, [Image.new("RGB", (56, 56))])
            return embeddings_LW + 0 * unused.sum()
        if self.frozen_features is None:
            features = family.encode(self.model, images)
        else:
            features = self.frozen_features.features(family, self.model, pack.prompts)
        places = [
            trunk[torch.tensor(prompt.ids[:-1]) == family.feature_token_id]
            for prompt, trunk in zip(pack.prompts, pack.layout.trunks, strict=True)
        ]
        in_images = to_device(torch.cat(places), self.device)
        of_images = torch.cat(features).to(embeddings_LW.dtype)
        if more := of_images.size(1) - embeddings_LW.size(1):
            embeddings_LW = nn.functional.pad(embeddings_LW, (0, more))
        return embeddings_LW.index_copy(0, in_images, of_images)

    def embed_tokens(self, ids_L: Tensor) -> Tensor:
        embeddings_LW: Tensor = self.model.get_input_embeddings()(ids_L)
        return embeddings_LW

    def hidden_states(self, embeddings_LW: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        output = self.model.get_decoder()(
            **self.codec.family.decoder_inputs(self.model, embeddings_LW[None]),
            position_ids=positions,
            use_cache=False,
            layout=layout,
        )
        hidden_LW: Tensor = output.last_hidden_state[0]
        return hidden_LW
