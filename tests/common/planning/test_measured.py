"""`task=plan` against what the operating system says of real runs."""

import json
import sys

import pytest

from tests.common.planning import sized
from tests.helpers import policy_from, question, read_summary, run_here
from tests.processes import run_to_end

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc"),
]

COMMON = (
    "model=tiny reward=outcome +reward.custom.ids=tests.variety:reward_by_ids algorithm=rloo "
    "dataset=file model.max_pixels=50176 model.fused_kernels=false rollout.questions=2 "
    "rollout.samples=8 rollout.min_new_tokens=48 rollout.max_new_tokens=48 train.steps=2 "
    "train.eval_every=0 train.save_every=0 train.micro_batch_tokens=4096 "
    "model.head_chunk_tokens=1024 engine.batch_tokens=4096"
)
JOBS = {
    "activations": "",
    "weights": "model.gradient_checkpointing=true train.micro_batch_tokens=512 "
    "algorithm.kl.coef=0.1",
    "lora": "model.lora.rank=8 model.freeze_vision=true algorithm.kl.coef=0.1",
    "general": "model.path=general rollout.samples=4 dataset.path={folder}/uneven.jsonl",
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    model, asked = sized.save_sized(folder / "model"), question(sizes=[(224, 224)])
    asked.images[0].save(folder / "picture.png")
    row = {"question": asked.text, "options": asked.options, "answer": "B", "image": "picture.png"}
    data = folder / "questions.jsonl"
    data.write_text("".join(json.dumps(row | {"id": f"q{n}"}) + "\n" for n in range(4)))
    # Rows of several lengths need padding and a mask.
    uneven = (row | {"id": f"q{n}", "question": asked.text.rsplit(" ", n)[0]} for n in range(4))
    (folder / "uneven.jsonl").write_text("".join(json.dumps(one) + "\n" for one in uneven))
    # A plan is for the longest prompts that the config allows.
    tokens = len(policy_from(model).codec.prompt(asked).ids)
    shared = f"model.name={model}", f"dataset.path={data}", f"rollout.max_prompt_tokens={tokens}"
    own = {name: settings.format(folder=folder).split() for name, settings in JOBS.items()}
    return folder, {name: [*COMMON.split(), *shared, *own[name]] for name in JOBS}


@pytest.fixture(scope="module")
def measured(jobs):
    folder, settings = jobs
    with pytest.MonkeyPatch.context() as patch:
        # A tensor that is freed then goes back to the system, as it does to a GPU's allocator.
        patch.setenv("MALLOC_MMAP_THRESHOLD_", "16384")
        patch.setenv("THP_MEM_ALLOC_ENABLE", "0")
        run_to_end(folder, sys.executable, sized.__file__, json.dumps(settings))
    return json.loads((folder / "peaks.json").read_text())


@pytest.mark.parametrize("name", JOBS)
def test_the_plans_peak_is_that_of_a_real_run(jobs, measured, name, tmp_path):
    planned = read_summary(run_here(tmp_path, "task=plan", *jobs[1][name]))["gpu_gb"]["peak"]
    print(f"{name}: planned {planned:.3f} GB, measured {measured[name]:.3f} GB")
    assert planned == pytest.approx(measured[name], rel=0.15)
