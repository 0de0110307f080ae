"""The runs in format_1_bfloat16.tar.xz, which is unpacked over format_1.tar.xz for its inputs.

The first release made them, whose bfloat16 runs held float32 weights and computed under autocast.
Like every archive, it is never made again.
"""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.processes import RUN, run_to_end
from tests.stored.jobs import ASK, RL, _without_owner

HERE = Path(__file__).parent
ARCHIVE = HERE / "format_1_bfloat16.tar.xz"
# Far below the spacing of most weights in bfloat16, so that rounding them would show.
RATE = 1e-5
SHARED = f"model.dtype=bfloat16 train.steps=3 train.save_every=2 train.eval_every=0 train.lr={RATE}"
SFT = f"{ASK} model.name=model algorithm=sft {SHARED}"
JOBS = {
    "bfloat16_single": SFT,
    "bfloat16_lora": f"{RL} model.lora.rank=2 algorithm.kl.coef=0.1 {SHARED}",
    "bfloat16_zero2": f"{SFT} parallel=zero2 parallel.workers=2",
    "bfloat16_zero3": f"{SFT} parallel=zero3 parallel.workers=2",
}


def arguments(name):
    return [*JOBS[name].split(), f"output_dir={name}"]


def unpack(folder, *archives):
    for path in HERE / "format_1.tar.xz", *archives:
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")


def main():
    if ARCHIVE.exists():
        sys.exit(f"{ARCHIVE} exists, and must stay as it is.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        unpack(folder)
        for job in JOBS:
            run_to_end(folder, *RUN, *arguments(job))
            shutil.rmtree(folder / job / "checkpoints/step_000003")
            for file in "summary.json", "report.html":
                (folder / job / file).unlink()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for job in JOBS:
                archive.add(folder / job, job, filter=_without_owner)


if __name__ == "__main__":
    main()
