import json
import shutil

import pytest
import torch

from common.errors import UserError
from common.models.loading import model_source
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


def test_another_family_is_refused_by_name(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(UserError, match=r"is a gpt2 model.*idefics3, qwen2_5_vl"):
        policy_from(tmp_path)


def test_cut_off_weights_get_a_message(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(UserError, match="cannot be loaded"):
        policy_from(folder)
