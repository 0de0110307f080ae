"""Random draws that depend on what they are for, never on what was drawn before."""

import hashlib

import numpy as np


def derive_seed(*purpose: int | str) -> int:
    """A 63-bit seed that is the same in every process and on every machine."""
    digest = hashlib.blake2b(repr(purpose).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def seeded_rng(*purpose: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*purpose))
