# @package _global_
task:
  name: eval
  rotate_options: false

# Roomier than in training, since a question that is left out or cut off would skew the result.
rollout:
  max_prompt_tokens: 4096
  max_new_tokens: 1024
