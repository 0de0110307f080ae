# How many resamples does SCS need? Its alpha follows, at 0.3 for each.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      reward: scs
      reward.scs.resamples: 2,4,8,12
    baseline:
      reward.scs.resamples: 4
