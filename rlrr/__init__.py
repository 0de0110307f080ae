"""RL with reasoning rewards: pays for reasoning that does the work."""

import common  # noqa: F401  It serves the old paths of modules that have moved.
