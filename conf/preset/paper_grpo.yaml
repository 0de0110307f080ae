# @package _global_
rollout:
  samples: 16
reward:
  scs:
    # A preset is composed after the reward, and must not undo that ablation.
    truncation_ratio: ${if_equal:${hydra:runtime.choices.reward},scs_noise,0.0,0.4}
    resamples: 8
