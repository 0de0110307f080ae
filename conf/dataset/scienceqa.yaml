# `path` holds problems.json and images/. Null reads the hub.
name: scienceqa
path: null
split: null
validation_split: validation
limit: null
max_skipped: 0.05
open_questions: false
require_images: false
image_folder: null
