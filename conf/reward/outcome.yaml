# The other choices of this group start from this file, and change only `alpha`.
alpha:
  accuracy: 1.0
  format: 0.5
  consistency: 0.0
  patterns: 0.0
  alignment: 0.0
  redundancy: 0.0
  # A function of reward.custom may have one of these names too, and then has their usual weight.
  overlong: ${if_equal:${oc.select:reward.custom.overlong,null},null,${if_equal:${algorithm.name},dapo,1.0,0.0},1.0}
  grounding: ${if_equal:${oc.select:reward.custom.grounding,null},null,0.0,1.0}
  reliance: ${if_equal:${oc.select:reward.custom.reliance,null},null,0.0,1.0}

# Factors on alphas that change over the steps, such as `consistency: {steps: 100}`.
ramp: {}

# Read an answer only from the tags or the box that the prompt asks for.
strict_answers: false

scs:
  truncation_ratio: 0.8
  resamples: 4
  noise: true
  share_views: true
  # before_any_answer also cuts before a sentence of the reasoning that names an answer.
  cut: before_answer
  count_own_answer: false
  correct_only: false
  # Keep the continuations' text in rollouts/.
  save_text: false

rlrr:
  patterns: [observe, plan, deduce, eliminate, verify, backtrack]
  encoder: sentence-transformers/all-MiniLM-L6-v2
  exemplars: null

custom: {}
custom_messages: false

# What computes each term. One whose alpha is 0 is never built.
terms:
  accuracy:
    _target_: common.rewards.outcome.Accuracy
  format:
    _target_: common.rewards.outcome.Format
  overlong:
    _target_: common.rewards.length.Overlong
  grounding:
    _target_: common.rewards.mediation.Grounding
  reliance:
    _target_: common.rewards.mediation.Reliance
  # It also gets those of the other keys of `scs` that are switched on.
  consistency:
    _target_: scs.consistency.Consistency
    truncation_ratio: ${reward.scs.truncation_ratio}
    resamples: ${reward.scs.resamples}
    noise: ${reward.scs.noise}
    share_views: ${reward.scs.share_views}
  patterns: &rlrr
    _target_: rlrr.terms.Patterns
    patterns: ${reward.rlrr.patterns}
    encoder: ${reward.rlrr.encoder}
    exemplars: ${reward.rlrr.exemplars}
    patterns_alpha: ${reward.alpha.patterns}
  alignment:
    <<: *rlrr
    _target_: rlrr.terms.Alignment
  redundancy:
    <<: *rlrr
    _target_: rlrr.terms.Redundancy
