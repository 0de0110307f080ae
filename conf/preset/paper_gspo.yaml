# @package _global_
# The paper has no table for it, so it gets the groups of those that it is compared with.
rollout:
  samples: 16
