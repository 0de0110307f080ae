"""What a run writes: its folder, its metrics and their copy in W&B."""
