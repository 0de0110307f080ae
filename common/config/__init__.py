"""The typed settings, their checks, and their composition by Hydra. It builds nothing."""
