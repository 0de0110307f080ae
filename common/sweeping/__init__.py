"""Many jobs from one command: their folders, and how they ended."""
