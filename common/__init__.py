"""Everything that does not belong to one reward method. Programs import `faithful_rl` instead."""

from common.moved import serve_old_paths

serve_old_paths()
