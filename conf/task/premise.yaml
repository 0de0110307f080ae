# @package _global_
# A probe of `shapes` that compares SCS's consistency with the lab's checker.
task:
  name: probe
  ratios: [0.0, 0.2, 0.4, 0.6, 0.8, 0.9]
  resamples: 4
  study: scs.premise.Premise
  needs_shapes: true
