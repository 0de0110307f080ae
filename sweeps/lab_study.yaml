# The study of docs/lab.md: which reward makes reasoning faithful, in both labs?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 11,12,13,14,15
      experiment: lab_free_ride,lab
      reward: outcome,scs,scs_switches,rlrr,both,mediation,grounding,reliance
    baseline:
      reward: outcome

train:
  eval_every: 50
  check_samples: 1
  measures: [necessity, sensitivity, grounding, reliance, consistency]
  warm_start:
    # The seeds take turns between two warm starts.
    seed: ${remainder:${seed},2}
