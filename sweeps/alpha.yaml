# The weight of SCS against that of RLRR's patterns.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      reward: both
      reward.alpha.consistency: 0,1.2,2.4
      reward.alpha.patterns: 0,0.1,0.3
    baseline:
      reward.alpha.consistency: 0
      reward.alpha.patterns: 0
