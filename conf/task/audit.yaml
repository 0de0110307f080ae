name: audit
# For each benchmark.
questions: 100
# The file that the page exports.
marks: null
# A second marker's file.
other_marks: null
blind: false
judge:
  url: null
  model: null
  key_variable: OPENAI_API_KEY
  concurrency: 8
  retries: 5
  timeout: 120
  max_tokens: 1024
