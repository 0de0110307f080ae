# @package _global_
task:
  name: report
  metric: null
  baseline: null

# The input folder, which may be a list of one. With the slash, a null input is the only error.
output_dir: ${oc.select:input.0,${input}}/
