# @package _global_
rollout:
  samples: 1
reward:
  scs:
    truncation_ratio: 0.8
    resamples: 8
