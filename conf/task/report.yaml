# @package _global_
task:
  name: report
  metric: null
  baseline: null

# The slash keeps this a text when `input` is missing, so that the error is about `input`.
output_dir: ${input}/
