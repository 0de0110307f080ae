"""What comes before vLLM starts, and so needs none."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch

from common.assembly.engines import build_engine
from common.config.load import compose_config
from common.errors import UserError
from common.files import digest_files
from common.models.loading import model_source, save_policy
from common.models.weights import plain_weights
from common.sampling.rollout import answer_greedily
from common.sampling.transformers_engine import TransformersSampler
from common.sampling.vllm_folder import model_folder
from tests.helpers import policy_from, question

pytestmark = pytest.mark.usefixtures("empty_cache")


def folder_of(policy):
    with model_folder(policy) as folder:
        return folder


def test_runs_and_checkpoints_of_one_model_share_a_folder(tiny, tmp_path):
    with model_source("tiny", seed=1) as source:
        other_run = policy_from(source, "model.gradient_checkpointing=true")
    save_policy(tiny, {name: w.bfloat16() for name, w in plain_weights(tiny)}, tmp_path / "final")
    checkpoint = policy_from(tmp_path / "final")
    # As if it came from the hub, and with weights of another type.
    checkpoint.codec.tokenizer.init_kwargs["is_local"] = False
    checkpoint.model.config.dtype = checkpoint.model.config.text_config.dtype = torch.bfloat16
    assert folder_of(tiny) == folder_of(other_run) == folder_of(checkpoint)
    assert json.loads((folder_of(tiny) / "config.json").read_text())["dtype"] == "float32"


def test_another_config_or_processor_has_another_folder(tiny, tiny_folder):
    first, smaller = folder_of(tiny), folder_of(policy_from(tiny_folder, "model.max_pixels=7056"))
    tiny.model.config.text_config.rms_norm_eps *= 2
    assert len({first, smaller, folder_of(tiny)}) == 3


def test_jobs_that_start_together_find_a_whole_folder_and_mend_a_damaged_one(tiny_folder):
    policies = [policy_from(tiny_folder) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        whole, *others = pool.map(lambda policy: digest_files(folder_of(policy)), policies)
    assert "tokenizer.json" in whole and others == [whole] * 3

    folder = folder_of(policies[0])
    untouched = (folder / "processor_config.json").stat().st_ino
    (folder / "config.json").write_text("{")
    (folder / "tokenizer.json").unlink()
    assert digest_files(folder_of(policies[0])) == whole
    assert (folder / "processor_config.json").stat().st_ino == untouched


def test_a_cache_that_cannot_be_written_only_costs_time(tiny, empty_cache, capsys):
    empty_cache.write_text("not a folder")
    with model_folder(tiny) as folder:
        assert (folder / "config.json").is_file()
    assert "HF_HOME" in capsys.readouterr().out


def test_cudnn_attention_is_off_with_the_transformers_engine(tiny):
    torch.backends.cuda.enable_cudnn_sdp(True)
    build_engine(compose_config(["model=tiny"]), tiny, [question()])
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_more_banned_tokens_than_vllm_takes_are_refused_before_it_starts(tiny):
    tiny.banned_ids = list(range(1025))
    with pytest.raises(UserError, match=r"1025 tokens.*engine=transformers"):
        build_engine(compose_config(["model=tiny", "engine=vllm"]), tiny, [question()])


@pytest.mark.parametrize(
    ("reason", "raised", "message"),
    [
        ("Layer 1 is unknown.", UserError, "engine=transformers.*Layer 1 is unknown"),
        # It has advice of its own, which is added further out.
        ("No available memory for the cache blocks.", ValueError, "^No available memory"),
    ],
)
def test_a_model_that_vllm_refuses_gets_a_message(tiny, monkeypatch, reason, raised, message):
    vllm = mock.Mock(__spec__=mock.Mock(), LLM=mock.Mock(side_effect=ValueError(reason)))
    for name in "vllm", "vllm.platforms":
        monkeypatch.setitem(sys.modules, name, vllm)
    with mock.patch.dict(os.environ), pytest.raises(raised, match=message):
        build_engine(compose_config(["model=tiny", "engine=vllm"]), tiny, [question()])


def test_greedy_answers_have_logprobs_unless_the_caller_declines(tiny):
    asked = []

    class Recording(TransformersSampler):
        def sample(self, requests, decoding):
            asked.extend(request.logprobs for request in requests)
            return super().sample(requests, decoding)

    answer_greedily([question()], tiny.codec, Recording(tiny, 999), 1)
    answer_greedily([question()], tiny.codec, Recording(tiny, 999), 1, logprobs=False)
    assert asked == [True, False]
