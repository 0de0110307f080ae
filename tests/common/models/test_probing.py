"""Which path a model takes, and the faults that the probe keeps off the shared one."""

import json
import re
import shutil
import sys
from functools import wraps

import pytest
import torch
from transformers.models.qwen3_5 import modeling_qwen3_5

from common.errors import UserError
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.training.batching import Example
from tests.families import save_family
from tests.helpers import QUICK, ROOT, plain_logprobs, plain_model, policy_from, question, run_here
from tests.other_models import language_model, llava, save_built, save_other

FAMILY = """
import torch
from faithful_rl import Family, TextOnly
from common.models.qwen2_5_vl import Qwen25VL

class Sound(Qwen25VL):
    pass

class FlatPositions(Qwen25VL):
    positions = Family.positions

class SwappedImages(Qwen25VL):
    def encode(self, model, images):
        return super().encode(model, images[::-1])

class FaintImages(Qwen25VL):
    def encode(self, model, images):
        return [0.9 * features for features in super().encode(model, images)]

class NotANumber(Qwen25VL):
    def encode(self, model, images):
        return [torch.nan * features for features in super().encode(model, images)]

class ExtraToken(Qwen25VL):
    def expand_placeholder(self, image):
        return [*super().expand_placeholder(image), 5]

class Outdated(Qwen25VL):
    def speed_up(self, model, fused):
        model.vision_tower

class NoExpansion(Qwen25VL):
    def expand_chat(self, chat, images):
        self.processor.renamed

class Text(TextOnly):
    pass

class Unfinished(Family):
    pass

def function():
    pass
"""
FAULTS = {
    "FlatPositions": "log-probs are off by",
    "SwappedImages": "log-probs are off by",
    "FaintImages": "log-probs are off by",
    "NotANumber": "log-probs are off by nan",
    "ExtraToken": "gives the probe's images other tokens",
    "Outdated": r"failed on the probe with AttributeError.*own.py, line",
}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    file = tmp_path_factory.mktemp("family") / "own.py"
    file.write_text(FAMILY)
    return f"model.family={file}:"


def assert_is_right(policy, source):
    prompt = policy.codec.prompt(question(sizes=[(84, 56), (56, 112)]))
    (expected,) = plain_logprobs(plain_model(source), policy, [Example(prompt, (5, 6, 7))])
    found = policy([Tree(prompt, [(5, 6, 7)])], Decoding(3))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_costs_speed_and_not_truth(tiny_folder, own, name):
    policy = policy_from(tiny_folder, own + name)
    assert not policy.shares_prompts
    assert_is_right(policy, tiny_folder)
    with pytest.raises(UserError, match=f"model.path=shared cannot run .*{FAULTS[name]}"):
        policy_from(tiny_folder, own + name, "model.path=shared")


def test_the_probe_asks_no_float32_of_linear_attentions_kernels(tmp_path, monkeypatch):
    @wraps(modeling_qwen3_5.torch_chunk_gated_delta_rule)
    def kernel(*inputs, **options):
        raise AssertionError("Does not support float32.")

    monkeypatch.setattr(modeling_qwen3_5, "torch_chunk_gated_delta_rule", kernel)
    assert policy_from(save_family("qwen3_5_text", tmp_path)).shares_prompts
    assert modeling_qwen3_5.torch_chunk_gated_delta_rule is kernel


def test_the_probe_multiplies_in_full_precision_whatever_the_default(tiny_folder):
    seen = set()
    spy = torch.nn.modules.module.register_module_forward_hook
    torch.set_float32_matmul_precision("high")
    try:
        with spy(lambda *_: seen.add(torch.get_float32_matmul_precision())):
            policy_from(tiny_folder)
        assert seen == {"highest"} and torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_docs_families_give_their_types_the_shared_path(tmp_path):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL
    )
    (tmp_path / "llava_family.py").write_text(example)
    for built, family in (
        (llava(), f"{tmp_path}/llava_family.py:Llava"),
        (language_model("olmo2"), "faithful_rl:TextOnly"),
    ):
        save_built(*built, folder := tmp_path / built[1].model_type)
        assert not policy_from(folder).shares_prompts
        assert_is_right(policy_from(folder, f"model.family={family}", "model.path=shared"), folder)


@pytest.mark.parametrize("name", ["granite", "gemma2", "lfm2"])
def test_a_family_that_does_not_fit_the_model_is_found_out(tmp_path, own, name):
    assert not policy_from(save_other(name, tmp_path), own + "Text").shares_prompts


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Missing", "has no class Missing"),
        ("function", "must be a subclass of faithful_rl.Family"),
        ("Unfinished", "lacks these methods: encode, expand_placeholder"),
    ],
)
def test_a_family_that_is_none_gets_a_message(tiny_folder, own, name, message):
    with pytest.raises(UserError, match=message):
        policy_from(tiny_folder, own + name)


def test_the_shared_path_cannot_be_demanded_of_a_type_without_one(tmp_path):
    with pytest.raises(UserError, match=r"only the types .*qwen2_5_vl.* model.family"):
        policy_from(save_other("phi", tmp_path), "model.path=shared")


@pytest.mark.parametrize(
    ("setting", "line"),
    [
        ("{own}Sound", "the shared path, which agreed with the general one on the probe."),
        ("{own}FaintImages", "the general path, since the shared one's log-probs are off by"),
        ("{own}NoExpansion", "the general path, since the shared one failed on the probe with"),
        ("model.path=general", "the general path, as model.path says."),
    ],
)
@pytest.mark.parametrize("task", ["train.steps=0", "task=eval"])
def test_a_job_says_once_which_path_it_takes(
    tiny_folder, own, tmp_path, capsys, setting, line, task
):
    small = "dataset.limit=2", "rollout.max_new_tokens=2", "train.eval_every=0"
    run_here(tmp_path, *QUICK, *small, f"model.name={tiny_folder}", task, setting.format(own=own))
    (said,) = [text for text in capsys.readouterr().out.split("\n") if "model takes" in text]
    assert said.startswith(f"The model takes {line}")


REMOTE = """
import os
from pathlib import Path
from transformers import PhiConfig, PhiForCausalLM

Path(os.environ["RAN"]).touch()

class OwnConfig(PhiConfig):
    model_type = "own"

class OwnModel(PhiForCausalLM):
    config_class = OwnConfig
"""


@pytest.mark.slow
def test_remote_code_runs_only_if_the_user_allows_it(tmp_path, monkeypatch):
    folder, ran = save_other("phi", tmp_path / "model"), tmp_path / "ran"
    monkeypatch.setenv("RAN", str(ran))
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("builtins.input", lambda _: "y")
    (folder / "own.py").write_text(REMOTE)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    settings = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(settings | {"model_type": "own", "auto_map": classes})
    )
    job = *QUICK, "rollout.max_new_tokens=4", "train.save_every=1", "train.keep_checkpoints=1"
    for task in "train", "eval", "check", "plan":
        with pytest.raises(UserError, match=r"add model\.trust_remote_code=true"):
            run_here(tmp_path / task, *job, f"model.name={folder}", f"task={task}")
    assert not ran.exists()

    allowed = "model.trust_remote_code=true"
    run = run_here(tmp_path / "run", *job, f"model.name={folder}", allowed, "train.eval_every=1")
    assert ran.exists()
    shutil.rmtree(folder)
    assert type(policy_from(run / "final", allowed).model).__name__ == "OwnModel"
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["step_000002"]
