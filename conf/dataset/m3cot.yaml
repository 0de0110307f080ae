# `path` holds train.jsonl, dev.jsonl, test.jsonl and images/. Null reads the hub.
name: m3cot
path: null
split: null
validation_split: validation
limit: null
max_skipped: 0.05
open_questions: false
require_images: false
image_folder: null
