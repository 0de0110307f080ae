import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from common.config.schema import LoraConfig
from common.errors import UserError
from common.models.loading import model_source
from common.models.lora import add_lora
from common.models.weights import as_published, plain_weights
from common.parallel.world import ALONE
from common.training.saving import export_model
from tests.families import save_family
from tests.helpers import policy_from


def weights_of_tiny(seed):
    with model_source("tiny", seed) as source:
        return torch.nn.utils.parameters_to_vector(policy_from(source).parameters())


def test_tiny_is_small_and_follows_the_seed_alone():
    first = weights_of_tiny(0)
    state = torch.manual_seed(123).get_state()
    assert torch.equal(first, weights_of_tiny(0))
    assert torch.equal(state, torch.get_rng_state())
    assert not torch.equal(first, weights_of_tiny(1))
    assert len(first) < 500_000


@pytest.mark.parametrize(
    ("model_type", "reason"), [("vit", "runs a vit model neither"), ("t5", "an encoder with a")]
)
def test_a_model_that_does_not_continue_text_is_refused_by_name(tmp_path, model_type, reason):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    with pytest.raises(UserError, match=reason):
        policy_from(tmp_path)


def test_cut_off_weights_get_a_message(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(UserError, match="cannot be loaded"):
        policy_from(folder)


@pytest.mark.parametrize("source", ["tiny_folder", "smolvlm", "internvl", "smollm2"])
def test_an_export_has_the_keys_of_the_original_checkpoint(request, tmp_path, source):
    def keys(folder):
        with safe_open(Path(folder, "model.safetensors"), "pt") as file:
            return set(file.keys())

    original = request.getfixturevalue(source)
    policy = policy_from(original)
    add_lora(policy, LoraConfig(rank=2, alpha=None), seed=0)
    export_model(tmp_path / "model", policy, ALONE, {})
    assert keys(tmp_path / "model") == keys(original)


def test_vllm_gets_qwen3_vls_experts_as_its_published_files_have_them(tmp_path):
    policy = policy_from(save_family("qwen3_vl_moe", tmp_path), "model.path=general")
    text, weights = policy.model.config.text_config, dict(plain_weights(policy))
    name = "model.language_model.layers.0.mlp.experts.down_proj"
    published = dict(as_published(policy.model, weights.items()))[name]
    assert published.shape == (text.num_experts, text.moe_intermediate_size, text.hidden_size)
    assert torch.equal(published, weights[name].mT)
