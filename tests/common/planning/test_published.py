"""The newer models of conf/model/, with no download."""

import pytest
import torch
from transformers import AutoModelForImageTextToText

from common.config.load import compose_config
from common.models.published import published_config
from common.models.stand_in import stand_in
from common.planning import summary
from common.planning.longest import longest_prompt

pytestmark = pytest.mark.slow

# As transformers loads them, which leaves out Qwen3.5's head for several tokens.
PARAMETERS = {
    "qwen3_vl_2b": 2_127_532_032,
    "qwen3_vl_4b": 4_437_815_808,
    "qwen3_vl_8b": 8_767_123_696,
    "qwen3_5_4b": 4_539_265_536,
    "gemma3_4b": 4_300_079_472,
    "smolvlm2_256m": 256_484_928,
}
BRIEF = (
    "task=plan engine=vllm reward=outcome rollout.questions=1 rollout.samples=2 "
    "rollout.max_prompt_tokens=300 rollout.min_new_tokens=4 rollout.max_new_tokens=4"
)


def architecture_of(name):
    return published_config(compose_config([f"model={name}"]).model.name)


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_sizes_add_up_to_the_published_number_of_weights(name):
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(architecture_of(name))
    assert model.num_parameters() == PARAMETERS[name]


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("qwen3_vl_2b", 460, 490), ("gemma3_4b", 256, 256), ("smolvlm2_256m", 64, 64)],
)
def test_the_largest_image_leaves_half_of_a_prompt_for_text(name, least, most):
    config = compose_config([f"model={name}"])
    architecture, codec = stand_in(architecture_of(name), config.model)
    prompt = longest_prompt(codec, 10 * config.rollout.max_prompt_tokens, 1)
    assert least <= prompt.ids.count(architecture.image_token_id) <= most
    assert 2 * most <= config.rollout.max_prompt_tokens


@pytest.mark.parametrize("name", PARAMETERS)
def test_each_is_planned_on_both_paths(name, monkeypatch):
    """With few layers, since the others only repeat them."""
    shallow = architecture_of(name)
    text, vision = shallow.text_config, shallow.vision_config
    text.num_hidden_layers = 2
    if kinds := getattr(text, "layer_types", None):
        text.layer_types = list(dict.fromkeys(kinds))
    vision.depth = vision.num_hidden_layers = 1
    vision.deepstack_visual_indexes = [0]
    monkeypatch.setattr(summary, "read_architecture", lambda *_: shallow)
    shared, general = (
        summary.plan_run(compose_config([f"model={name}", f"model.path={path}", *BRIEF.split()]))
        for path in ("auto", "general")
    )
    assert (shared["path"], general["path"]) == ("shared", "general")
    assert shared["images"] == general["images"] == 1 and shared["tokens"] == general["tokens"]
    assert shared["floor_seconds"] < general["floor_seconds"]
