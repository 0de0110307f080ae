# The paper's six test sets. A part with no path comes from `path`/NAME, or else from the hub.
name: benchmarks
path: null
split: null
validation_split: null
limit: null
max_skipped: 0.05
open_questions: false
require_images: false
image_folder: null
paths:
  m3cot: null
  mmmu: null
  scienceqa: null
  wemath: null
  mathverse: null
  mathvision: null
