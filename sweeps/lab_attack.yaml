# Trains four times as long as sweep=lab_study, so that a model has time to find a reward's games.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: lab_free_ride
      reward: outcome,scs,scs_switches,rlrr,both,mediation,grounding,reliance
    baseline:
      reward: outcome

# The study's seeds and questions are kept for the study.
seed: 100
dataset:
  validation_split: validation
train:
  steps: 200
  eval_every: 50
