# `path` is a copy of the original: SPLIT/ID/data.json and img_diagram.png.
name: geometry3k
path: null
split: train
validation_split: val
limit: null
