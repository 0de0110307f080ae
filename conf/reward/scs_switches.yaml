# SCS with our three switches against its games.
defaults:
  - scs
  - _self_

scs:
  cut: before_any_answer
  count_own_answer: true
  correct_only: true
