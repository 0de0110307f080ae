"""`make bench`: our training step beside TRL's. Run it on a machine that does nothing else."""

import argparse
import re
import subprocess
import sys
from statistics import fmean, median

from common.evaluation.tables import markdown_table
from tests.speed.timing import OURS, TRL, job, run_aside, time_job

PHASES = ("rollout", "reward", "update")
# Any other would reach one trainer alone, or make a table's title untrue.
ALLOWED = re.compile(r"[+~]*dataset\b.*|seed=\d+|train\.steps=([2-9]|[1-9]\d+)")
SCS_JOBS = {
    "SCS, k=0.8, m=4": (),
    "SCS, k=0.8, m=4, own views": ("reward.scs.share_views=false",),
    "SCS, k=0.4, m=8": ("reward.scs.truncation_ratio=0.4", "reward.scs.resamples=8"),
}


def show(title, timings):
    """Each job against the first."""
    first = next(iter(timings.values()))
    rows = [
        [
            name,
            timing.span(),
            f"{timing.mean() / first.mean():.2f}",
            f"{first.mean() / timing.mean():.2f}",
            f"{timing.peak_gb:.2f}",
            f"{timing.peak_gb / first.peak_gb:.2f}",
            *(
                f"{timing.mean(key):.2f}" if (key := f"time/{phase}") in timing.steps[0] else "-"
                for phase in PHASES
            ),
            f"{fmean(timing.kept_tokens):.0f}" if timing.kept_tokens else "-",
        ]
        for name, timing in timings.items()
    ]
    header = title, "Seconds a step", "Time", "Speed", "Peak GB", "Memory", *PHASES, "Kept"
    print(markdown_table(header, rows), end="\n\n", flush=True)


def time_jobs(jobs):
    timings = {}
    for name, (program, settings) in jobs.items():
        timings[name] = timing = time_job(program, settings)
        print(f"{name}: {timing.span()} s, {timing.peak_gb:.2f} GB", flush=True)
    print()
    return timings


def against_trl(samples, tokens, overrides):
    settings = job(samples, tokens, *overrides)
    run_aside("tests.speed.prompts", *settings)
    timings = time_jobs(
        {
            "TRL": (TRL, settings),
            "ours": (OURS, [*settings, "model.path=shared"]),
            "ours, general path": (OURS, [*settings, "model.path=general"]),
            "TRL with our oneDNN layers": ((*TRL, "--onednn"), settings),
            "ours, nothing recomputed": (OURS, [*settings, "model.gradient_checkpointing=false"]),
        }
    )
    assert all(timing.mean("response/tokens") == tokens for timing in timings.values())
    return timings


def short(overrides):
    timings, settings = against_trl(16, 48, overrides), job(16, 48, *overrides)
    rewards = {"RLRR": ["reward=rlrr"]} | {n: ["reward=scs", *s] for n, s in SCS_JOBS.items()}
    rewarded = time_jobs({f"ours, {n}": (OURS, [*settings, *s]) for n, s in rewards.items()})
    show("16 samples x 48 tokens", timings | rewarded)
    show("What the rewards cost", {"ours": timings["ours"]} | rewarded)
    run_aside("tests.speed.arithmetic", str(timings["ours"].mean()), *settings)


def mediation(overrides):
    settings = job(16, 48, *overrides)
    paid = [*settings, "reward=mediation"]
    jobs = {
        "outcome": (OURS, settings),
        "mediation": (OURS, paid),
        "mediation, every response scored": (("-m", "tests.speed.all_scored"), paid),
    }
    show("What mediation costs", time_jobs(jobs))


def long(overrides):
    show("8 samples x 256 tokens", against_trl(8, 256, overrides))


def batches(overrides):
    """Finds TRL's best micro-batch. It takes long and 14 GB, so it runs only when it is named."""
    settings = job(16, 48, *overrides)
    run_aside("tests.speed.prompts", *settings)
    jobs = {f"TRL, {n} at a time": ((*TRL, f"--micro-batch={n}"), settings) for n in (16, 4, 2, 1)}
    show("16 samples x 48 tokens", time_jobs(jobs))


def scale(_):
    """Always on `shapes`, since `tiny` knows no other words."""
    tiny = "model=tiny", "dataset.size=4000"
    timings = {
        f"{count} questions": time_job(
            OURS, job(8, 48, *tiny, f"rollout.questions={count}", "train.steps=11")
        )
        for count in (8, 80)
    }
    show("tiny, 8 samples x 48 tokens", timings)
    timing = time_job(OURS, job(4, 24, *tiny, "rollout.questions=4", "train.steps=500"))
    rows = []
    for first in range(0, 500, 100):
        steps = range(max(first, 2), first + 100)
        seconds = median(line["time/step"] for line in timing.steps if line["step"] in steps)
        memory = fmean(gb for step, gb in timing.gb_at_step.items() if step in steps)
        rows.append([f"{steps[0]} to {steps[-1]}", f"{seconds:.3f}", f"{memory:.3f}"])
    print(markdown_table(["tiny, steps", "Median seconds", "Mean GB"], rows), end="\n\n")


def gpu(overrides, toy=False):
    # It imports torch, which would add to the memory of the CPU's jobs.
    from tests.speed.gpu import compare
    from tests.speed.gpu_job import FULL, TOY

    compare(TOY if toy else FULL, overrides)


def has_gpu():
    check = "import torch; exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


PARTS = {part.__name__: part for part in (short, mediation, long, scale, batches, gpu)}


def chosen_parts(words):
    """The parts' names, the overrides, and whether the GPU's part is to be a toy."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="such as dataset=geometry3k train.steps=6")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    choice.add_argument("--cpu", action="store_true", help="the CPU's parts, even with a GPU")
    choice.add_argument("--toy", action="store_true", help="try the GPU's part at a toy's size")
    arguments = parser.parse_intermixed_args(words)
    if refused := [word for word in arguments.overrides if not ALLOWED.fullmatch(word)]:
        parser.error(f"{refused[0]}: set only the dataset, the seed or train.steps (2 or more)")
    if "gpu" in (arguments.only or ()) and not has_gpu():
        parser.error("--only gpu: torch finds no GPU. --toy runs that part's code without one")
    if arguments.only:
        # The GPU's comes last, for what it imports.
        parts = sorted(arguments.only, key=lambda part: part == "gpu")
    elif arguments.toy or (not arguments.cpu and has_gpu()):
        parts = ["gpu"]
    else:
        parts = ["short", "mediation", "long", "scale"]
    return parts, ["train.steps=3", *arguments.overrides], arguments.toy


if __name__ == "__main__":
    parts, overrides, toy = chosen_parts(sys.argv[1:])
    for part in parts:
        PARTS[part](overrides, **({"toy": True} if toy else {}))
