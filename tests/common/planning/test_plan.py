"""The task, its advice, and the sizes that a job takes from its card."""

import shutil

import pytest
import torch
from transformers import Idefics3Config

from common.config.keys import SIZES
from common.config.load import compose_config
from common.errors import UserError
from common.models.stand_in import read_architecture
from common.parallel.world import ALONE
from common.planning import fitting
from common.planning.card import Card
from common.planning.meter import META, HostRoundTrip, metered
from common.planning.rehearsal import Rehearsal, Sampling
from common.planning.summary import describe_plan, plan_run
from common.training.learner import Learner
from tests.common.planning.sized import save_sized
from tests.families import INTERNVL_PIXELS, TEXT, save_family
from tests.helpers import QUICK, question, read_summary, run_here


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Only a config.json, of a model with 1.2e9 weights in two layers."""
    folder = tmp_path_factory.mktemp("wide")
    config = read_architecture("Qwen/Qwen2.5-VL-7B-Instruct")
    text, vision = config.text_config, config.vision_config
    text.num_hidden_layers, text.layer_types, text.vocab_size = 2, text.layer_types[:2], 100_000
    vision.depth, vision.fullatt_block_indexes = 1, [0]
    config.save_pretrained(folder)
    return "model=qwen2_5_vl_7b", f"model.name={folder}", "reward=outcome"


def plan(*overrides):
    return plan_run(compose_config(["task=plan", *overrides]))


def test_a_plan_needs_only_a_config_and_no_data(tiny_folder, tmp_path, capsys):
    (bare := tmp_path / "bare").mkdir()
    shutil.copy(tiny_folder / "config.json", bare)
    data = "dataset=file", f"dataset.path={tmp_path / 'later.csv'}"
    run = run_here(tmp_path / "plan", "task=plan", "model=tiny", f"model.name={bare}", *data)
    stored = (tiny_folder / "model.safetensors").stat().st_size
    assert 4 * read_summary(run)["parameters"] == pytest.approx(stored, rel=0.01)
    shown = capsys.readouterr().out
    for part in "sampling", "updating", "Host memory", "Disk", "operations", "It fits 80 GB.":
        assert part in shown


def test_a_plan_of_a_model_that_is_missing_names_it(tmp_path):
    with pytest.raises(UserError, match=r"model\.name=.*nowhere"):
        run_here(tmp_path / "plan", "task=plan", f"model.name={tmp_path / 'nowhere'}")


def test_the_disk_of_a_plan_is_that_of_a_run(tmp_path):
    model = f"model.name={save_sized(tmp_path / 'model', width=128, layers=2)}"
    settings = *QUICK, model, "reward=outcome", "rollout.max_new_tokens=2", "train.save_every=1"
    run, planned = run_here(tmp_path / "run", *settings), plan(*settings)

    def gb(folder):
        return sum(file.stat().st_size for file in folder.rglob("*.safetensors")) / 1e9

    assert gb(run / "checkpoints" / "step_000002") == pytest.approx(planned["checkpoint_gb"], 0.01)
    # A third checkpoint is written before the oldest goes.
    assert gb(run) + planned["checkpoint_gb"] == pytest.approx(planned["disk_gb"], rel=0.01)


@pytest.mark.slow
def test_each_way_out_fits_when_it_is_typed(wide):
    config = compose_config(["task=plan", *wide, "task.gpu_gb=24"])
    refused = plan_run(config)
    assert not refused["fits"] and len(refused["ways_to_fit"]) == 3
    for way in refused["ways_to_fit"]:
        assert f"\n  {' '.join(way['overrides'])}  #" in describe_plan(refused, config)
        typed = plan(*wide, "task.gpu_gb=24", *way["overrides"])
        assert typed["fits"] and typed["host_gb"] == way["host_gb"], way


def test_a_plan_and_its_run_share_a_folder_in_either_order(tmp_path):
    command = *QUICK, "train.warm_start.steps=1", "train.steps=0", "train.eval_every=0"
    planned = read_summary(run_here(tmp_path, *command, "task=plan", "logger=wandb"))
    assert read_summary(run_here(tmp_path, *command))["steps"] == 0
    assert read_summary(tmp_path / "plan") == planned

    # As if it had failed in its first step.
    shutil.rmtree(tmp_path / "final")
    (tmp_path / "summary.json").unlink()
    files = {file: file.read_bytes() for file in tmp_path.glob("[!p]*/*")}
    files[tmp_path / "config.yaml"] = (tmp_path / "config.yaml").read_bytes()
    run_here(tmp_path, *command, "task=plan", "task.gpu_gb=24")
    assert read_summary(tmp_path / "plan")["card_gb"] == 24
    assert len(files) > 3 and all(file.read_bytes() == was for file, was in files.items())
    assert not (tmp_path / "summary.json").exists()


@pytest.mark.slow
def test_a_size_that_was_set_is_kept_and_blamed(wide):
    settings = *wide, "model.lora.rank=8", "task.gpu_gb=12"
    free, forced = plan(*settings), plan(*settings, "train.micro_batch_tokens=65536")
    assert free["fits"] and free["micro_batch_tokens"] < 65536
    assert not forced["fits"] and forced["micro_batch_tokens"] == 65536
    (way,) = forced["ways_to_fit"]
    assert way["overrides"] == [f"train.micro_batch_tokens={free['micro_batch_tokens']}"]


def test_a_share_too_small_for_vllm_is_named(wide):
    settings = *wide, "model.lora.rank=8", "engine=vllm", "engine.gpu_share=0.02"
    config = compose_config(["task=plan", *settings])
    assert "engine.gpu_share leaves vLLM too little" in describe_plan(plan_run(config), config)


@pytest.mark.slow
def test_vllm_is_counted_where_the_trainer_leaves_it_no_room(wide):
    refused = plan(*wide, "engine=vllm", "task.gpu_gb=16", "train.micro_batch_tokens=1024")
    assert not refused["fits"] and not refused["starves_vllm"]
    assert refused["gpu_gb"]["sampling"] > (14 + 2) * refused["parameters"] / 1e9


@pytest.mark.parametrize("key", SIZES)
def test_a_size_is_fitted_unless_it_is_typed_even_as_its_default(key):
    settings = "model=tiny", f"engine={'vllm' if key == 'engine.gpu_share' else 'transformers'}"
    config, (section, name) = compose_config(settings), key.split(".")
    typed = compose_config([*settings, f"{key}={getattr(getattr(config, section), name) or 64}"])
    assert set(config.fitted) - set(typed.fitted) == {key}


@pytest.mark.slow
def test_a_larger_card_gets_larger_sizes(wide, monkeypatch):
    def sizes(gb):
        monkeypatch.setattr(fitting, "card_found", lambda: Card(gb))
        config = compose_config([*wide, "model.lora.rank=8"])
        fitted = fitting.fit_to_gpu(config, config.model.name, [question()], ALONE)
        return list(fitting.sizes_in_use(fitted).values())

    small, large = sizes(6.5), sizes(80)
    assert all(less < more for less, more in zip(small, large, strict=True)), (small, large)


@pytest.mark.slow
def test_a_run_trains_with_the_sizes_of_its_card(warm_tiny, tmp_path, monkeypatch, capsys):
    used, step = set(), Learner.step

    def note(learner, rate):
        used.add((learner.micro_batch_tokens, learner.backend.policy.head.chunk_tokens))
        return step(learner, rate)

    monkeypatch.setattr(Learner, "step", note)
    monkeypatch.setattr(fitting, "card_found", lambda: Card(80))
    settings = *QUICK, f"model.name={warm_tiny}", "rollout.questions=8", "train.steps=1"
    run_here(tmp_path, *settings)
    assert used == {(16384, 2048)}
    assert "Sizes for a GPU of 80 GB: train.micro_batch_tokens=16384" in capsys.readouterr().out


@pytest.mark.parametrize("family", ["qwen2_5_vl", "internvl", "idefics3", "llama"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_no_pass_waits_for_the_gpu(family, dtype, tmp_path):
    if family == "idefics3":
        tower = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
        tower |= {"image_size": 64, "patch_size": 16}
        text = TEXT | {"model_type": "llama", "pad_token_id": 0}
        Idefics3Config(vision_config=tower, text_config=text).save_pretrained(tmp_path)
    else:
        save_family(family, tmp_path)
    settings = "model=tiny", f"model.dtype={dtype}", f"model.max_pixels={INTERNVL_PIXELS}"
    config = compose_config([*settings, "model.gradient_checkpointing=true"])
    rehearsal = Rehearsal(read_architecture(str(tmp_path)), config, images=2)
    assert len(rehearsal.prompt.images) == 2 * (family != "llama")
    # The meter raises where a value is read back.
    assert rehearsal.train(((5, 9), (3,)), 4, True).operations > 100


@pytest.mark.parametrize("family", ["qwen2_vl", "smolvlm", "qwen3_vl_moe", "gemma3", "qwen3_5"])
def test_no_pass_of_a_newer_family_waits_for_the_gpu(family, tmp_path):
    config = compose_config(["model=tiny", "model.dtype=bfloat16", "rollout.max_prompt_tokens=64"])
    rehearsal = Rehearsal(read_architecture(str(save_family(family, tmp_path))), config, images=2)
    assert rehearsal.shared and len(rehearsal.prompt.images) == 2
    assert rehearsal.train(((5, 9), (3,)), 4, True).operations > 100
    assert rehearsal.sample(Sampling(2, 2, prefix_tokens=3), 4096).peak_bytes > 0


@pytest.mark.parametrize("read", [torch.Tensor.item, torch.Tensor.cpu, bool])
def test_the_meter_notices_a_value_that_is_read_back(read):
    with pytest.raises(HostRoundTrip), metered():
        read(torch.ones(1, device=META))


def test_the_meter_counts_live_tensors_and_no_views():
    with metered() as reading:
        first = torch.ones(1000, device=META)
        second = first.view(10, 100) + 1
        del first
        second.t() * 2
    assert (reading.operations, reading.peak_bytes) == (3, 8000)
