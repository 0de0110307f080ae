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
# Not null, since Hydra's ~dataset.paths.NAME could not then leave a part out.
paths:
  m3cot: ""
  mmmu: ""
  scienceqa: ""
  wemath: ""
  mathverse: ""
  mathvision: ""
