# The client reads its own variables too, such as WANDB_ENTITY, WANDB_TAGS and WANDB_MODE.
name: wandb
project: ${oc.env:WANDB_PROJECT,faithful-rl}
# A sweep fills in these two where they are null: its own name, and the job's setting.
group: ${oc.env:WANDB_RUN_GROUP,null}
job_type: ${oc.env:WANDB_JOB_TYPE,null}
