# @package _global_
task:
  name: eval
  rotate_options: false
  samples: 1
  by: []
  # A served model, in place of model.name.
  server:
    url: null
    model: null
    key_variable: OPENAI_API_KEY
    concurrency: 8
    retries: 5
    timeout: 120

# Roomier than in training, since a question that is left out or cut off would skew the result.
rollout:
  max_prompt_tokens: 4096
  max_new_tokens: 1024
