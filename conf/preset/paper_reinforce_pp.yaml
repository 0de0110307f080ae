# @package _global_
rollout:
  samples: 1
reward:
  scs:
    resamples: 8
