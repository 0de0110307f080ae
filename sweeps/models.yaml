# Does SCS help each of the paper's models? These need GPUs. On a laptop, name others:
# sweep=models model=tiny,smolvlm_256m
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      model: qwen2_5_vl_3b,qwen2_5_vl_7b,internvl3_8b
      reward: outcome,scs
    baseline:
      reward: outcome
