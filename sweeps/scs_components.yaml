# Truncation, noise, both or neither. A ratio of 0 keeps nothing, so the baseline has neither:
# it pays for agreement between fresh responses to the clean image.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      reward: scs
      reward.scs.truncation_ratio: 0,0.8
      reward.scs.noise: false,true
    baseline:
      reward.scs.truncation_ratio: 0
      reward.scs.noise: false
