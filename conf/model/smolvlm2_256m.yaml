# @package _global_
# Sized to finish in minutes on two cores.
model:
  name: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
  freeze_vision: true
  gradient_checkpointing: true

rollout:
  questions: 2
  # An evaluation must not be cut this short.
  max_new_tokens: ${if_equal:${task.name},train,96,${if_equal:${task.name},plan,96,1024}}

train:
  steps: ${if_equal:${train.epochs},null,3,null}
  micro_batch_tokens: ${unless_fitted:1024}
  eval_questions: 12
  warm_start:
    # A model that the user names, such as a run's final/, is taken as it is.
    steps: ${if_equal:${model.name},HuggingFaceTB/SmolVLM2-256M-Video-Instruct,8,0}
