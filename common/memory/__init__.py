"""Measuring memory, and running out of it."""
