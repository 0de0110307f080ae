# Your own questions: JSON, JSONL, Parquet, CSV, TSV or XLSX. docs/data-files.md has the row forms.
name: file
path: null
split: null
validation_split: validation
limit: null
max_skipped: 0.05
open_questions: true
require_images: false
image_folder: null
validation_path: null
gold_numbers: null
columns:
  question: null
  options: null
  answer: null
  images: null
  rationale: null
  context: null
  id: null
