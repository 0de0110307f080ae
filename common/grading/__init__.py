"""Reading the answer that a response states, and checking its format."""
