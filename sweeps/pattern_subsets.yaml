# Which patterns are worth paying for? All six, against each pair of a kind.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      reward: rlrr
      reward.rlrr.patterns: >-
        [observe,plan,deduce,eliminate,verify,backtrack],
        [observe,deduce],
        [plan,eliminate],
        [verify,backtrack]
    baseline:
      reward.rlrr.patterns: "[observe,plan,deduce,eliminate,verify,backtrack]"
