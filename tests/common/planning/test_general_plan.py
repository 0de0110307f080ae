"""Plans of the general path, and of models that have no other."""

import json

import pytest
import torch
import transformers

from common.config.load import compose_config
from common.errors import UserError
from common.models.general_decoder import GeneralDecoder
from common.models.packing import Tree
from common.models.prompt import Prompt
from common.models.stand_in import read_architecture
from common.parallel.world import ALONE
from common.planning import fitting
from common.planning.card import Card
from common.planning.planner import Planner
from common.planning.rehearsal import Rehearsal, Sampling
from common.planning.summary import describe_plan, plan_run
from tests.helpers import policy_from, question
from tests.other_models import OTHER_MODELS, TEXT, save_other

SMALL = (
    "task=plan model=tiny reward=outcome rollout.questions=2 rollout.samples=2 "
    "rollout.max_prompt_tokens=100 rollout.min_new_tokens=8 rollout.max_new_tokens=8 "
    "train.eval_every=0 train.eval_questions=2"
)


def config_of(folder, *overrides):
    return compose_config([*SMALL.split(), f"model.name={folder}", *overrides])


def rehearsal_of(folder, *overrides, images=1):
    return Rehearsal(read_architecture(str(folder)), config_of(folder, *overrides), images)


def save_config(folder, model_type, **settings):
    transformers.AutoConfig.for_model(model_type, **TEXT | settings).save_pretrained(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llava_onevision", "mistral3", "glm4v", "qwen3_moe", "lfm2"])
def test_a_model_with_no_family_is_planned_without_its_weights(name, tmp_path):
    weights = save_other(name, tmp_path) / "model.safetensors"
    stored = weights.stat().st_size
    weights.unlink()
    config = config_of(tmp_path, "task.images=2")
    plan = plan_run(config)
    assert 4 * plan["parameters"] == pytest.approx(stored, rel=0.03)
    assert plan["path"] == "general" and "since its type has no" in describe_plan(plan, config)
    assert plan["images"] == 2 * hasattr(OTHER_MODELS[name]()[1], "vision_config")
    assert plan["fits"] and plan["tokens"] == 2 * (100 + 2 * 8)


def test_every_row_pays_for_its_prompt_and_its_image(tiny_folder):
    def added(path, shape):
        rehearsal = rehearsal_of(tiny_folder, f"model.path={path}", "model.max_pixels=50176")
        assert len(rehearsal.prompt.ids) == 100 and len(rehearsal.prompt.images) == 1
        few, many = (rehearsal.train(one, 64, False).peak_bytes for one in (((2, 2),), shape))
        return many - few

    six_rows = added("general", ((2,) * 8,))
    assert six_rows > 5 * added("shared", ((2,) * 8,))
    # The shared path's fused kernels keep fewer tensors.
    assert 1 < six_rows / added("shared", ((2, 2), *[(2,)] * 6)) < 2


def test_a_frozen_tower_keeps_no_features(tiny_folder):
    def held(path):
        config = config_of(tiny_folder, f"model.path={path}", "model.freeze_vision=true")
        planner = Planner(read_architecture(str(tiny_folder)), Card(80), 1)
        return planner._held(config, 1)

    assert held("general") < held("shared")


def test_the_cache_has_every_rows_prompt_and_whole_response(tmp_path):
    save_config(tmp_path, "llama", num_hidden_layers=8, num_key_value_heads=2)
    settings = "model.path=general", "rollout.max_new_tokens=400"
    rehearsal = rehearsal_of(tmp_path, *settings)
    row = 500 * rehearsal.policy.cache_bytes_per_token()
    # The budget holds 18 rows, and so the 16 of one prompt.
    assert 16 * row < rehearsal.sample(Sampling(4, 16), 9000).peak_bytes < 1.2 * 16 * row


def test_a_hybrids_cache_is_that_of_a_real_one(tmp_path):
    counted = rehearsal_of(save_other("lfm2", tmp_path)).cache_bytes
    policy = policy_from(tmp_path)
    with torch.no_grad():
        decoder = GeneralDecoder(policy, [Tree(Prompt("", (1,) * 50, ()), [()])], True)
    convolution, attention = decoder._state["past_key_values"].layers
    assert counted.token == pytest.approx(2 * attention.keys.nbytes / 50, rel=0.1)
    assert counted.sequence == pytest.approx(convolution.conv_states[0].nbytes, rel=0.1)


@pytest.mark.parametrize("experts", ["grouped_mm", "eager"])
def test_a_token_pays_only_for_the_experts_that_it_meets(experts, tmp_path):
    def count(chosen):
        sizes = {"num_experts": 4, "num_experts_per_tok": chosen, "moe_intermediate_size": 8192}
        save_config(tmp_path, "qwen3_moe", **sizes, hidden_size=1024, num_hidden_layers=1)
        rehearsal = rehearsal_of(tmp_path, "rollout.max_prompt_tokens=1000")
        rehearsal.policy.model.set_experts_implementation(experts)
        return rehearsal.weights.language, rehearsal.train(((8, 8),), 64, True).floor_seconds

    (weights, seconds), (more_weights, more_seconds) = count(1), count(2)
    assert more_weights - weights == 3 * 1024 * 8192
    assert 1.6 < more_seconds / seconds < 2.1


def test_a_job_is_fitted_for_the_path_that_it_has_settled_on(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "card_found", lambda: Card(80))
    config = config_of(save_config(tmp_path, "llama"), "task=train", "rollout.samples=16")

    def fitted(path):
        found = fitting.fit_to_gpu(config, str(tmp_path), [question()], ALONE, path)
        assert found.model.path == "auto"
        return found.train.micro_batch_tokens, found.engine.batch_tokens

    # 2 x (100 + 16 x 8) tokens, or 32 x 108.
    assert (fitted("shared"), fitted("general")) == ((1024, 2048), (4096, 4096))


def test_the_shared_path_is_refused_where_there_is_none(tmp_path):
    with pytest.raises(UserError, match=r"model\.path=shared cannot run"):
        plan_run(config_of(save_other("granite", tmp_path), "model.path=shared"))


OWN_CODE = """
from transformers import LlamaConfig, LlamaForCausalLM

class OwnConfig(LlamaConfig):
    model_type = "own_planned"
    peeks: bool = False

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig

    def forward(self, input_ids=None, attention_mask=None, **inputs):
        if self.config.peeks and self.model.norm.weight.sum() > 0:
            raise NotImplementedError
        return super().forward(input_ids, attention_mask, **inputs)
"""


@pytest.fixture
def own_model(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "c"))
    monkeypatch.syspath_prepend(tmp_path / "c")

    def save(**settings):
        folder = tmp_path / "own"
        OTHER_MODELS["granite"]()[0].save_pretrained(folder)
        (folder / "own.py").write_text(OWN_CODE)
        classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
        own = {"model_type": "own_planned", "auto_map": classes}
        (folder / "config.json").write_text(json.dumps(TEXT | own | settings))
        return folder

    return save


def test_a_models_own_code_is_counted_if_it_is_allowed_and_can_be(own_model):
    allowed = "model.trust_remote_code=true", "engine=vllm"
    with pytest.raises(UserError, match=r"model\.trust_remote_code=true"):
        plan_run(config_of(own_model()))
    assert plan_run(config_of(own_model(), *allowed))["path"] == "general"
    with pytest.raises(UserError, match=r"cannot be counted without its weights.*read back"):
        plan_run(config_of(own_model(peeks=True), *allowed))


def test_a_users_family_is_counted_on_the_shared_path(tmp_path):
    (own := tmp_path / "own.py").write_text(
        "from common.models.text_only import TextOnly\nclass Own(TextOnly): pass\n"
    )
    config = config_of(save_other("granite", tmp_path), f"model.family={own}:Own", "engine=vllm")
    assert plan_run(config)["path"] == "shared"
