"""Turns a multirun into jobs, and starts each in a process or through Hydra's launcher."""
