# `path` holds testmini.json and images/. Null reads the hub.
name: mathverse
path: null
split: null
validation_split: null
limit: null
max_skipped: 0.05
open_questions: false
require_images: false
image_folder: null
