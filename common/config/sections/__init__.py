"""The larger sections of the config, each with the checks that concern it alone."""
