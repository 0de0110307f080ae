# SCS, RLRR and the two together, against outcome rewards alone.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      reward: outcome,scs,rlrr,both
    baseline:
      reward: outcome
