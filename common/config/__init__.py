"""The typed settings, and the only code beside the tasks that knows Hydra."""
