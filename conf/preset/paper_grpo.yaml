# @package _global_
rollout:
  samples: 16
reward:
  scs:
    truncation_ratio: 0.4
    resamples: 8
