# @package _global_
rollout:
  samples: 16
reward:
  scs:
    truncation_ratio: 0.8
    resamples: 4
