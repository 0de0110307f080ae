"""Whether the jobs that are averaged as one setting's seeds really differ in their seed alone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from common.config.keys import differences
from common.config.load import read_config
from common.formats import DamagedFile, read_versioned
from common.tracking.run_folder import RunFolder, may_differ_in_a_run


def other_differences(folders: Sequence[Path]) -> list[str]:
    """Keys, and `weights` or `questions`. A job whose files cannot be read adds nothing."""
    return sorted({name for other in folders[1:] for name in _between(folders[0], other)})


def _between(*pair: Path) -> Iterator[str]:
    with suppress(DamagedFile):
        keys = differences(*(read_config(folder / "config.yaml") for folder in pair))
        for key in keys.keys() - {"seed"}:
            if key == "dataset.leave_out" or not may_differ_in_a_run(key):
                yield key
        first, second = (read_versioned(RunFolder(folder).inputs_file) for folder in pair)
        yield from (
            name for name in ("weights", "questions") if first.get(name) != second.get(name)
        )
