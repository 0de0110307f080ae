"""Whether extending or branching has left a sweep's jobs with histories of unequal length."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from common.formats import DamagedFile
from common.tracking.lineage import LENGTH_KEYS, read_lineage


def unequal_histories(steps: Mapping[Path, float], keys: Sequence[str]) -> Iterator[str]:
    """`steps` has each finished job's, and `keys` are those that the report shows."""
    lineages = {}
    for folder in steps:
        with suppress(DamagedFile):
            lineages[folder] = read_lineage(folder)
    is_extended = any("extended" in lineage for lineage in lineages.values())
    if is_extended and len(set(steps.values())) > 1 and not set(keys) & set(LENGTH_KEYS):
        longest = max(steps.values())
        shorter = ", ".join(folder.name for folder, own in steps.items() if own < longest)
        yield (
            f"Jobs were extended, and these are compared after fewer than {longest:.0f} steps: "
            f"{shorter}."
        )
    by_parent = defaultdict(set)
    for lineage in lineages.values():
        if origin := lineage.get("branched"):
            by_parent[origin["run"]].add(origin["step"])
    for parent, places in by_parent.items():
        if len(places) > 1 and "train.branch_from" not in keys:
            yield (
                f"The jobs branched from {parent} after different steps: "
                f"{', '.join(map(str, sorted(places)))}. Name a checkpoint in train.branch_from "
                "while a parent still trains."
            )
