name: train
# For train.measures=[soundness].
judge:
  url: null
  model: null
  key_variable: OPENAI_API_KEY
  concurrency: 8
  retries: 5
  timeout: 120
  max_tokens: 1024
