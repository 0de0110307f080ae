# The paper's training mix. A part with no path comes from `path`/NAME, or else from the hub.
name: scs_mix
path: null
split: null
validation_split: validation
limit: null
max_skipped: 0.05
open_questions: false
require_images: true
image_folder: null
paths:
  m3cot: null
  scienceqa: null
  geometry3k: null
