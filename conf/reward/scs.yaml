defaults:
  - outcome
  - _self_

alpha:
  # Each distinct answer costs 0.3, whatever the number of resamples.
  consistency: ${multiply:0.3,${reward.scs.resamples}}
