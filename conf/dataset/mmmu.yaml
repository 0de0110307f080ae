# `path` is a download from the hub, with a folder for each subject. Null reads the hub.
name: mmmu
path: null
split: null
validation_split: null
limit: null
max_skipped: 0.05
open_questions: false
require_images: false
image_folder: null
