"""Builds the parts of a job from its whole config, and hands each the settings that it reads."""
