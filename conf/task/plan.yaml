name: plan
# The card's memory, as it is sold. By default that of the card found, or else 80.
gpu_gb: null
# Each has parallel.workers GPUs.
nodes: 1
# The most in one question.
images: 1
# A plan takes a training command as it is.
judge:
  url: null
  model: null
  key_variable: OPENAI_API_KEY
  concurrency: 8
  retries: 5
  timeout: 120
  max_tokens: 1024
