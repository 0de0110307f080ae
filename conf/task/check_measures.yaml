# For experiment=lab. docs/measures-checked.md has the study.
name: check_measures
# As in task=faithfulness.
measures: null
# The supervised steps that teach each of the four models.
steps: 400
needs_shapes: true
judge:
  url: null
  model: null
  key_variable: OPENAI_API_KEY
  concurrency: 8
  retries: 5
  timeout: 120
  max_tokens: 1024
