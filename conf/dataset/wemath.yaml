# `path` holds testmini.json, 2steps/ and 3steps/. Null reads the hub.
name: wemath
path: null
split: null
validation_split: null
limit: null
max_skipped: 0.05
open_questions: false
require_images: false
image_folder: null
