# Does SCS help each algorithm? Each one is compared with itself on outcome rewards alone.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      algorithm: rloo,grpo,reinforce_pp,reinforce_pp_baseline,dapo,dr_grpo,gspo,cispo,gdpo
      reward: outcome,scs
    baseline:
      reward: outcome
