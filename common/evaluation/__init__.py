"""Measuring a model without training it: what `task=eval` and `task=probe` are made of."""
