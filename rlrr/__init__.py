"""RL with reasoning rewards: pays for reasoning that does the work."""
