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
