"""Pages about finished runs and sweeps."""
