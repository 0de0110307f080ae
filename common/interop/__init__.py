"""Our rewards in other trainers."""
