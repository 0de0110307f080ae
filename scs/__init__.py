"""Self-consistency sampling: pay for reasoning that determines its answer."""
