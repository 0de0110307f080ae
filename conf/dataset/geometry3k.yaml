# `path` is a copy of the original: SPLIT/ID/data.json. The hub's copy has no options.
name: geometry3k
path: null
split: null
validation_split: validation
limit: null
max_skipped: 0.05
open_questions: false
require_images: false
image_folder: null
