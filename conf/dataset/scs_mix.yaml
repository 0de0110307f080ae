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
# Not null, since Hydra's ~dataset.paths.NAME could not then leave a part out.
paths:
  m3cot: ""
  scienceqa: ""
  geometry3k: ""
