"""Hydra's config groups. A package, so that they are installed with the code."""
