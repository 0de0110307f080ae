"""A person reads right answers, and marks those whose reasoning is unsound."""
