# How much of a response should SCS keep?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      reward: scs
      reward.scs.truncation_ratio: 0.2,0.4,0.6,0.8,0.9
    baseline:
      reward.scs.truncation_ratio: 0.8
