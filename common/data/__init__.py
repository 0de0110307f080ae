"""Questions, their images and their sources."""
