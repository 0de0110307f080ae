"""Everything that does not belong to one reward method."""
