_target_: hydra_plugins.faithful_rl_sweeper.ResumableSweeper
# The files of sweeps/ fill these in: the values of each key, and those of the report's baseline.
params: {}
baseline: {}
