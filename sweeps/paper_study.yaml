# The rewards of sweep=lab_study, for a 3B model on the paper's data. It needs GPUs.
# No program can check this reasoning, so the measures that a reward does not train on judge it.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 1,2,3,4,5
      experiment: paper
      model: qwen2_5_vl_3b
      reward: outcome,scs,scs_switches,rlrr,both,mediation,grounding,reliance
    baseline:
      reward: outcome

train:
  # The measures cost several validations, so there are fewer of those.
  eval_every: 40
  measures: [necessity, sensitivity, grounding, reliance, disclosure, consistency]
  measure_questions: 500
