"""Spares hundreds of small runs the work that is the same in all of them."""

from dataclasses import replace

from cachetools import LRUCache, cached

from common.data import shapes, splits


def _what_decides(config, split):
    # Some tests draw the pictures in another way.
    return repr(replace(config, limit=None)), split, shapes.draw_scene


def remember_shapes():
    """A run that asks 24 questions generates 2,500 first."""
    splits.read_shapes = cached(LRUCache(8), _what_decides)(shapes.read_shapes)
