"""One module for each choice of `task=`, each with a `run(config)`."""
