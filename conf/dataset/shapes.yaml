# Generated pictures of coloured shapes.
name: shapes
path: null
split: train
validation_split: validation
limit: null
size: 2000
kinds: [sum, difference, neighbour]
shuffle_options: true
