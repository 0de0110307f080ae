"""What a run will need, counted before it starts, and the sizes that fit a GPU."""
