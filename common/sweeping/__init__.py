"""Many jobs from one command: their folders, their processes and how they ended."""
