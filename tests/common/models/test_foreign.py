"""What published models have that the families' tiny ones lack."""

import json

import pytest
import torch

from common.config.load import compose_config
from common.config.schema import LoraConfig
from common.errors import UserError
from common.models.lora import add_lora
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.models.weights import as_published, plain_weights
from common.parallel.world import ALONE
from common.sampling.replica import ReplicaSampler
from common.sampling.sampler import Request, Start
from common.sampling.transformers_engine import TransformersSampler
from common.training.saving import export_model
from tests.families import save_family
from tests.helpers import QUICK, plain_model, policy_from, question, run_here
from tests.other_models import gemma4, language_model, save_built, save_other, template_with

BIAS = "model.layers.1.mlp.gate.e_score_correction_bias"


def test_a_stored_buffer_reaches_the_export_and_every_sampler(tmp_path):
    experts = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    save_built(*language_model("glm4_moe", **experts), tmp_path)
    policy = policy_from(tmp_path)
    # bfloat16 cannot hold these, and they decide which experts a token gets.
    bias = policy.model.get_buffer(BIAS).copy_(torch.tensor([3.001, 3.002, 0, 0]))

    export_model(tmp_path / "final", policy, ALONE, {}, "bfloat16")
    assert torch.equal(plain_model(tmp_path / "final").get_buffer(BIAS), bias)
    assert torch.equal(dict(as_published(policy.model, plain_weights(policy)))[BIAS], bias)
    replica = ReplicaSampler(policy, compose_config(["model=tiny"]).model, 9999)
    replica.wake()
    asked = [Request(policy.codec.prompt(question()), [Start(0)])], Decoding(4)
    assert replica.sample(*asked) == TransformersSampler(policy, 9999).sample(*asked)


def test_a_model_that_lacks_one_of_its_types_parts_is_saved(tmp_path):
    save_built(*gemma4(), tmp_path)
    export_model(tmp_path / "final", policy_from(tmp_path), ALONE, {}, "bfloat16")
    saved = json.loads((tmp_path / "final" / "config.json").read_text())
    assert saved["text_config"]["dtype"] == "bfloat16" and saved["audio_config"] is None


def test_vllm_gets_qwen3_vls_experts_alike_from_a_sharded_model(tmp_path):
    policy = policy_from(save_family("qwen3_vl_moe", tmp_path), "model.path=general")
    weights = list(plain_weights(policy))
    whole = dict(as_published(policy.model, weights))
    # That is what ZeRO-3 leaves of a weight between its uses.
    for weight in policy.parameters():
        weight.data = torch.empty(0)
    torch.testing.assert_close(dict(as_published(policy.model, weights)), whole, atol=0, rtol=0)


def test_lora_leaves_a_router_alone_that_only_inherits_from_a_linear_layer(tmp_path):
    built = language_model("llama4_text", num_local_experts=2, intermediate_size_mlp=32)
    save_built(*built, tmp_path)
    add_lora(policy := policy_from(tmp_path), LoraConfig(2, None), seed=0)
    policy([Tree(policy.codec.prompt(question()), [(5, 6)])], Decoding(2)).sum().backward()
    assert any(weight.grad.any() for weight in policy.parameters() if weight.requires_grad)


@pytest.mark.parametrize("model_type", ["gpt2", "mamba"])
def test_a_model_that_cannot_be_adapted_gets_a_message(tmp_path, model_type):
    save_built(*language_model(model_type), tmp_path)
    with pytest.raises(UserError, match=rf"model.lora.rank=2 .* {model_type} .*lora.rank=0"):
        add_lora(policy_from(tmp_path), LoraConfig(2, None), seed=0)


@pytest.mark.parametrize("task", ["train", "check", "plan"])
def test_a_quantised_model_is_refused_before_its_weights_are_read(tmp_path, task):
    settings = {"model_type": "qwen3", "quantization_config": {"quant_method": "fp8"}}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(UserError, match=r"is quantised .* Set model.name"):
        run_here(tmp_path / "run", *QUICK, f"model.name={tmp_path}", f"task={task}")


def change_settings(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_token_types_that_the_model_does_not_take_are_left_out(tmp_path):
    names = ["input_ids", "token_type_ids", "attention_mask"]
    change_settings(
        save_other("llava", tmp_path) / "tokenizer_config.json", model_input_names=names
    )
    policy = policy_from(tmp_path)
    prompt = policy.codec.prompt(question())
    assert "token_type_ids" in policy.codec.model_inputs(prompt)
    ((done,),) = TransformersSampler(policy, 999).sample([Request(prompt, [Start(0)])], Decoding(2))
    scored = policy([Tree(prompt, [done.ids])], Decoding(2))
    assert done.logprobs == pytest.approx(scored.tolist(), abs=1e-4)


def test_a_processor_that_cannot_place_an_image_gets_a_message(tmp_path):
    folder = save_other("llava", tmp_path)
    with pytest.raises(UserError, match=r"processor of .* Check model.family=.*AttributeError"):
        policy_from(folder, "model.family=common.models.gemma3:Gemma3")
    (folder / "chat_template.jinja").write_text(template_with(""))
    with pytest.raises(UserError, match="gives an image no place"):
        policy_from(folder)
    # As in the files of LLaVA models that were saved before processors expanded images.
    (folder / "chat_template.jinja").write_text(template_with("<image>"))
    change_settings(folder / "processor_config.json", patch_size=None)
    with pytest.raises(UserError, match=r"processor of .* Check model.name.*TypeError"):
        policy_from(folder)
