"""Finds TRL's fastest settings on this card, by trying them. A try may run out of memory."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    weights: str
    micro_batch: int
    checkpointing: bool
    vllm: str
    """`off`, `sleeps` or `awake`."""

    def program(self):
        return (
            "-m",
            "tests.speed.trl_gpu",
            f"--weights={self.weights}",
            f"--micro-batch={self.micro_batch}",
            "--checkpointing" if self.checkpointing else "--no-checkpointing",
            f"--vllm={self.vllm}",
        )

    def __str__(self):
        recomputed = "checkpointing" if self.checkpointing else "no checkpointing"
        return (
            f"{self.weights} weights, {self.micro_batch} at a time, {recomputed}, vLLM {self.vllm}"
        )


def descend(run, settings):
    """Halves the micro-batch until it fits, and then for as long as that is faster.

    `run` gives a `Timing`, or None for want of memory. The result has the best one, or nothing.
    """
    best = {}
    while settings.micro_batch:
        timing = run(settings)
        if best and not (timing and timing.mean() < min(t.mean() for t in best.values())):
            break
        if timing:
            best = {settings: timing}
        settings = replace(settings, micro_batch=settings.micro_batch // 2)
    return best


def search(run, weights, largest, vllm_modes):
    """The best pair of settings and timing with vLLM, and the best without. None if none fits."""
    with_vllm, without = {}, {}
    for checkpointing in False, True:
        first, *others = vllm_modes
        start = Settings(weights, largest[checkpointing], checkpointing, first)
        found = descend(run, start)
        with_vllm |= found
        # The update does not depend on the sampler, so the others need not begin at the top.
        start = next(iter(found), start)
        for mode in others:
            with_vllm |= descend(run, replace(start, vllm=mode))
        without |= descend(run, replace(start, vllm="off"))
    return [
        min(found.items(), key=lambda pair: pair[1].mean(), default=None)
        for found in (with_vllm, without)
    ]
