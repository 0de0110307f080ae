"""Several workers: starting them, sharing work between them and stopping them."""
