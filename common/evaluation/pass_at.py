"""pass@k: the chance that at least one of k responses to a question is right."""

from functools import lru_cache
from itertools import count

MOST_SHOWN = 5


@lru_cache(maxsize=4096)
def pass_at_each_k(right: int, samples: int) -> tuple[float, ...]:
    """For k from 1 to `samples`: the share of the ways to pick k responses that hold a right one.

    That is unbiased, whereas 1 - (1 - right / samples) ** k is too low.
    """
    shares, ways, all_wrong = [], 1, 1
    for picked in range(samples):
        ways *= samples - picked
        all_wrong *= samples - right - picked
        shares.append((ways - all_wrong) / ways)
    return tuple(shares)


def shown_ks(samples: int) -> list[int]:
    """Few enough for a table: 1, `samples`, and evenly spread powers of two between them."""
    powers = [2**n for n in range((samples - 1).bit_length())]
    step = next(n for n in count(1) if len(powers[::n]) < MOST_SHOWN)
    return [*powers[::step], samples]
