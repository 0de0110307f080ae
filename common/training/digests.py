"""The SHA-256 of a folder's files, of which each worker reads a share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from common.errors import UserError
from common.files import digest_files
from common.parallel.world import World


def digest_together(folder: Path, own_files: Sequence[str], world: World) -> dict[str, str]:
    """`own_files` has a name for each worker that wrote the folder, in the ranks' order."""
    # One listing for all, so that a node that cannot see a file does not pass it off as lost.
    sizes = world.on_main(
        lambda: {path.name: path.stat().st_size for path in folder.iterdir() if path.is_file()}
    )

    def digest_share() -> dict[str, str]:
        try:
            return digest_files(folder, share_files(sizes, own_files, world.size)[world.rank])
        except OSError as error:
            hint = " Every node must see the same output_dir." * (world.size > 1)
            raise UserError(f"Worker {world.rank} cannot read {folder}: {error}.{hint}") from error

    return dict(sorted(item for share in world.together(digest_share) for item in share.items()))


def share_files(
    sizes: Mapping[str, int], own_files: Sequence[str], workers: int
) -> list[list[str]]:
    """Each has its own, and the others go from the largest down to whoever has least to read."""
    shares = [[n for n in own_files[rank::workers] if n in sizes] for rank in range(workers)]
    for name in sorted(sizes.keys() - own_files, key=lambda name: (-sizes[name], name)):
        min(shares, key=lambda share: sum(sizes[taken] for taken in share)).append(name)
    return shares
