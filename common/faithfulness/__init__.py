"""Measuring whether the reasoning of a model is what its answers come from."""
