# @package _global_
task:
  name: probe
  ratios: [0.1, 0.3, 0.5, 0.7, 0.9]
  resamples: 4
  study: scs.probe.Probe

# As in task=eval.
rollout:
  max_prompt_tokens: 4096
  max_new_tokens: 1024
