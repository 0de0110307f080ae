# docs/configuration.md explains the keys, or names the page that does.
# Later entries of this list override earlier ones.
defaults:
  - _self_
  - task: train
  - algorithm: rloo
  - reward: scs
  - model: smolvlm_256m
  - dataset: shapes
  - prompt: think
  - engine: transformers
  - parallel: single
  - logger: local
  - experiment: null
  - optional preset: ${experiment}_${algorithm}
  - sweep: null
  - override hydra/sweeper: resumable
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
output_dir: ${default_output_dir:}
input: null

algorithm:
  whiten: false
  loss: ppo
  average: sequence
  clip: 0.2
  clip_high: null
  entropy_coef: 0.0
  kl:
    coef: 0.0
    estimator: k3
    place: reward
    times_ratio: false
  dynamic_sampling:
    term: null
    max_rounds: 10

model:
  path: auto
  family: null
  trust_remote_code: false
  dtype: float32
  # 640 * 28 * 28, unless the model is one of our own and was trained at another size.
  max_pixels: ${trained_max_pixels:${model.name},501760}
  freeze_vision: false
  gradient_checkpointing: false
  head_chunk_tokens: null
  fused_kernels: null
  lora:
    rank: 0
    alpha: null

dataset:
  leave_out: []
  validation_sets: {}

prompt:
  system: null
  row_system: false
  template_options: {}

rollout:
  questions: 8
  samples: 8
  temperature: 1.0
  top_p: 1.0
  top_k: 0
  max_prompt_tokens: 1024
  min_new_tokens: 0
  max_new_tokens: 512

train:
  steps: null
  epochs: null
  branch_from: null
  lr: 1.0e-6
  schedule: cosine
  warmup: 0.03
  weight_decay: 0.0
  betas: [0.9, 0.95]
  batch_size: null
  rollout_epochs: 1
  # On a GPU, a size that is marked like this follows the card's memory.
  micro_batch_tokens: ${unless_fitted:4096}
  max_grad_norm: 1.0
  max_logprob_gap: 0.5
  save_every: 10
  keep_checkpoints: 2
  export_dtype: float32
  eval_every: 10
  eval_questions: null
  eval_by: []
  check_reasoning: false
  check_samples: 0
  measures: []
  measure_questions: 100
  warm_start:
    steps: 0
    batch_size: 4
    lr: 1.0e-4
    shuffle_options: true
    kinds: null
    careless: 0.0
    knows_anyway: 0.7
    seed: null
    cache: false

hydra:
  job:
    name: faithful-rl
  # The tasks write output_dir themselves, so that a refused config leaves no folder behind.
  output_subdir: null
  run:
    dir: .
  sweep:
    # Unless the command sets this, each sweep has a folder of its own inside.
    dir: outputs/multirun
    subdir: .
  help:
    template: |
      faithful-rl trains vision-language models with rewards for faithful reasoning.

        faithful-rl model=tiny                      a small run that needs no download
        faithful-rl algorithm=grpo train.steps=20   choose from a group, or set a key
        faithful-rl sweep=rewards model=tiny        an ablation over three seeds, with a report
        faithful-rl task=plan experiment=paper      the memory, disk and work that a run needs
        faithful-rl task=faithfulness input=RUN     is a run's reasoning more faithful than before?
        faithful-rl task=score input=FILE.jsonl     read and reward saved responses
        faithful-rl ... --cfg job --resolve         print the config and stop

      == Groups ==
      $APP_CONFIG_GROUPS
      == Keys ==
      $CONFIG
