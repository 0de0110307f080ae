# @package _global_
task:
  name: report
  metric: null
  baseline: null

# The input folder, which may be a list of one. With the slash, a null input is the only error.
# A comparison of two folders belongs to neither, and gets one of its own under outputs/.
output_dir: ${if_equal:${oc.select:input.1,null},null,${oc.select:input.0,${input}}/,${default_output_dir:}}
