# @package _global_
rollout:
  samples: 16
reward:
  scs:
    resamples: 4
