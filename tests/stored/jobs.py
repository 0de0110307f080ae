"""The commands whose output is kept in format_N.tar.xz, and the program that keeps it.

`python -m tests.stored.jobs` adds the archive of a new format version. An old one is never made
again: it stands for what users have on their disks.
"""

import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from common.audit.sample import read_evaluations
from common.formats import FORMAT_VERSION, write_versioned
from common.models.tiny import save_tiny
from tests.helpers import ROOT, noise_image
from tests.processes import RUN, run_to_end

HERE = Path(__file__).parent
ASK = "model=tiny model.freeze_vision=true dataset=file dataset.path=questions.csv"
RL = (
    f"{ASK} model.name=sft/final algorithm=grpo +reward.custom.variety=variety.py:reward_by_ids "
    "reward=scs rollout.questions=2 rollout.samples=4 rollout.max_new_tokens=12 "
    "train.steps=4 train.save_every=2 train.eval_every=2 train.lr=1e-3"
)
JOBS = {
    "sft": f"{ASK} model.name=model algorithm=sft train.steps=80 train.lr=2e-2 "
    "train.save_every=0 train.eval_every=0",
    "single": f"{RL} train.warm_start.steps=1",
    "lora": f"{RL} model.lora.rank=2",
    "zero3": f"{RL} parallel=zero3 parallel.workers=2",
    "eval": f"{ASK} model.name=single/final task=eval",
    "sweep": f"--multirun {RL} train.steps=1 train.save_every=0 seed=0,1",
}


def arguments(name):
    return [*JOBS[name].split(), f"output_dir={name}"]


def _save_model(folder):
    """`tiny`, shrunk to keep the archive small."""
    save_tiny(folder, seed=0)
    config = AutoConfig.from_pretrained(folder)
    config.text_config.update({"hidden_size": 16, "intermediate_size": 16})
    config.text_config.num_attention_heads = 1
    config.text_config.rope_parameters["mrope_section"] = [2, 3, 3]
    config.tie_word_embeddings = True
    config.vision_config.update({"hidden_size": 8, "intermediate_size": 8, "out_hidden_size": 16})
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)


def _save_inputs(folder):
    _save_model(folder / "model")
    shutil.copy(ROOT / "tests" / "variety.py", folder)
    noise_image(56, 56).save(folder / "picture.png")
    rows = [f"How many {n}?,1,2,{'AB'[n % 2]},picture.png\n" for n in range(20)]
    (folder / "questions.csv").write_text("".join(["question,A,B,answer,image\n", *rows]))


def _save_marks(folder):
    right = [p for p in read_evaluations([folder / "eval"])[0].predictions.values() if p.correct]
    marks = [{"id": one.id, "mark": "sound" if n else "unsound"} for n, one in enumerate(right[:4])]
    write_versioned(folder / "marks.json", {"drawn_with": "input=eval seed=0", "marks": marks})


def _forget_local_paths(sweep):
    for file in sweep / "sweep.json", sweep / "report.html":
        text = file.read_text("utf-8").replace(" ".join(map(str, RUN)), "python run.py")
        file.write_text(text, "utf-8")


def _without_owner(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(".log") else member


def main():
    path = HERE / f"format_{FORMAT_VERSION}.tar.xz"
    if path.exists():
        sys.exit(f"{path} exists, and must stay as it is.")
    with tempfile.TemporaryDirectory() as name, chdir(name):
        folder = Path(name)
        _save_inputs(folder)
        for job in JOBS:
            run_to_end(folder, *RUN, *arguments(job))
        _save_marks(folder)
        _forget_local_paths(folder / "sweep")
        with tarfile.open(path, "w:xz") as archive:
            archive.add(".", filter=_without_owner)


if __name__ == "__main__":
    main()
