# Generated pictures of coloured shapes.
name: shapes
path: null
split: null
validation_split: validation
limit: null
max_skipped: 0.05
size: 2000
kinds: [sum, difference, neighbour]
shuffle_options: true
# The share of the rationales that open with a plan, rule out an option, and close with a check.
patterns:
  plan: 0.0
  eliminate: 0.0
  verify: 0.0
