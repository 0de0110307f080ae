"""vLLM beside the trainer on one GPU. `make test-gpu` runs these, and `make test` skips them."""

import sys

import pytest
import torch

from tests.common.sampling import vllm_checks
from tests.helpers import QUICK
from tests.processes import RUN, run_to_end, started

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="needs `make test-gpu` on a GPU"
)


def test_a_sleeping_engine_leaves_the_card_and_the_threads(tiny_folder, tmp_path):
    check = vllm_checks.__file__, "check_beside_the_trainer", tiny_folder
    run_to_end(tmp_path, sys.executable, *check)


def test_a_second_run_compiles_nothing_new(warm_tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path / "compiled"))
    settings, kept = (*QUICK, "engine=vllm", "model.dtype=bfloat16", "train.steps=1"), []
    for name, source in ("first", warm_tiny), ("second", tmp_path / "first" / "final"):
        run_to_end(tmp_path, *RUN, *settings, f"model.name={source}", f"output_dir={name}")
        kept.append(set((tmp_path / "compiled").glob("torch_compile_cache/**/rank_*")))
    assert kept[0] and kept[0] == kept[1]


def test_a_share_that_is_not_free_ends_in_a_message(warm_tiny, tmp_path):
    settings = f"model.name={warm_tiny}", "engine=vllm", "engine.gpu_share=0.9999", "output_dir=run"
    with started(tmp_path, *RUN, *QUICK, *settings) as job:
        assert job.wait() != 0
    assert "engine.gpu_share" in job.output and "Traceback" not in job.output
