# @package _global_
task:
  name: faithfulness
  # By default all of them, with soundness only if there is a judge.
  measures: null
  by: []
  judge:
    url: null
    model: null
    key_variable: OPENAI_API_KEY
    concurrency: 8
    retries: 5
    timeout: 120
    max_tokens: 1024

# As in task=eval.
rollout:
  max_prompt_tokens: 4096
  max_new_tokens: 1024
