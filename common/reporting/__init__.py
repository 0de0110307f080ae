"""Statistics, plots and pages about finished work."""
