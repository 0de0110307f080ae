"""Real vLLM, on the CPU kernels that `make setup` builds."""

import pytest
from safetensors.torch import load_file

from tests.common.rewards import mediation_on_engines
from tests.common.sampling import vllm_checks
from tests.families import save_family
from tests.helpers import QUICK, read_jsonl, untimed
from tests.processes import FORK, FORKED_RUN, free_port, run_to_end, started, torchrun

pytestmark = pytest.mark.usefixtures("vllm_installed")


@pytest.mark.parametrize("family", ["qwen2_5_vl", "internvl", "llama"])
def test_vllm_follows_the_trainer(tmp_path, family):
    source = save_family(family, tmp_path / "model")
    run_to_end(tmp_path, FORK, vllm_checks.__file__, "check_engine", source)


def test_the_gap_rises_when_the_sync_is_left_out(tmp_path, warm_tiny):
    check = "check_gap_rises_without_sync"
    print(run_to_end(tmp_path, FORK, vllm_checks.__file__, check, warm_tiny))


def test_the_workers_threads_and_group_outlive_the_engine(tmp_path, tiny_folder):
    check = vllm_checks.__file__, "check_group_outlives_engine", tiny_folder
    assert "Traceback" not in run_to_end(tmp_path, *torchrun(1, free_port()), *check)


@pytest.mark.parametrize(
    "backend", ["parallel=single rollout.questions=1", "parallel=zero3 parallel.workers=2"]
)
def test_vllm_trains_smolvlm_with_scs(tmp_path, smolvlm, backend):
    settings = f"""
        engine=vllm model.name={smolvlm} {backend} output_dir=run dataset.limit=4
        rollout.samples=2 rollout.max_new_tokens=8 rollout.min_new_tokens=8 engine.batch_tokens=1
        reward.scs.resamples=2 +reward.custom.ids=tests.variety:reward_by_ids
        train.steps=2 train.lr=1e-4 train.eval_every=0 train.save_every=0
    """
    run_to_end(tmp_path, *FORKED_RUN, *settings.split())
    first, second = untimed(tmp_path / "run")
    print("gaps", first["sampler/logprob_gap"], second["sampler/logprob_gap"])
    assert first["grad_norm"] > 0.1
    assert max(first["sampler/logprob_gap"], second["sampler/logprob_gap"]) < 0.01
    for row in read_jsonl(tmp_path / "run" / "rollouts" / "step_000002.jsonl"):
        assert row["tokens"] == 8 and len(row["scs"]["noise_levels"]) == 2


def test_both_engines_give_mediation_the_same_terms(tmp_path, smolvlm, shared_data):
    data = "dataset=geometry3k", f"dataset.path={shared_data / 'geometry3k'}", "dataset.limit=8"
    print(run_to_end(tmp_path, FORK, mediation_on_engines.__file__, smolvlm, *data))


def test_qwen3_vl_trains_beside_vllm_on_two_zero3_workers(tmp_path):
    """Its tower is trained, so the second gap shows that the deepstack mergers are synced."""
    settings = f"""
        engine=vllm model.name={save_family("qwen3_vl", tmp_path / "model")} model.path=shared
        model.freeze_vision=false parallel=zero3 parallel.workers=2 output_dir=run
        rollout.max_new_tokens=8 rollout.min_new_tokens=8 reward.scs.resamples=2
        +reward.custom.ids=tests.variety:reward_by_ids
        train.lr=1e-2 train.eval_every=0 train.save_every=0
    """
    run_to_end(tmp_path, *FORKED_RUN, *QUICK, *settings.split())
    lines = untimed(tmp_path / "run")
    gaps = [line["sampler/logprob_gap"] for line in lines]
    print("gaps", gaps)
    assert len(gaps) == 2 and max(gaps) < 0.01
    before, after = (load_file(tmp_path / f / "model.safetensors") for f in ("model", "run/final"))
    mergers = [name for name in before if "deepstack" in name]
    assert mergers and all((after[name] - before[name]).abs().max() > 1e-3 for name in mergers)


def test_a_model_whose_images_vllm_would_misread_is_refused(tmp_path):
    model = f"model.name={save_family('gemma3', tmp_path / 'model')}"
    with started(tmp_path, *FORKED_RUN, *QUICK, model, "engine=vllm", "output_dir=run") as job:
        assert job.wait() and "attends both ways within an image" in job.output
        assert "Traceback" not in job.output
