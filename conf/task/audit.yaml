name: audit
# For each benchmark.
questions: 100
# The file that the page exports.
marks: null
