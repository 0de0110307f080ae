"""A built-in term's own settings are checked as the keys that they follow are."""

import pytest

from common.assembly.rewards import build_reward
from common.config.load import compose_config, config_to_yaml, read_config
from common.errors import UserError


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("consistency.resamples=1", "Use 2 or more"),
        ("consistency.resamples=2.5", "a valid integer"),
        ("consistency.truncation_ratio=-3", "greater than or equal to 0"),
        ("consistency.truncation_ratio=nan", "a finite number"),
        ("consistency.noise=maybe", "a valid boolean"),
        ("consistency.share_views=null", "a valid boolean"),
        ("consistency.resample=3", "takes truncation_ratio, resamples"),
        ("accuracy.strict=1", "takes none"),
        ("patterns.patterns_alpha=0", "set reward.alpha.patterns"),
        ("alignment.encoder=null", "a valid string"),
        ("redundancy.patterns_alpha=high", "a valid number"),
        ("patterns.patterns=[]", "at least 1 item"),
    ],
)
def test_a_bad_one_is_named_with_its_value_and_the_way_out(setting, words):
    with pytest.raises(UserError) as refusal:
        compose_config(["reward=both", f"++reward.terms.{setting}"])
    assert str(refusal.value).startswith(f"reward.terms.{setting} ")
    assert words in str(refusal.value)


def test_a_built_in_class_is_checked_under_any_name():
    term = "+reward.terms.again._target_=scs.consistency.Consistency", "+reward.alpha.again=1"
    with pytest.raises(UserError, match=r"reward\.terms\.again\.resamples is missing"):
        compose_config(list(term))


@pytest.mark.parametrize("section", ["reward.scs", "reward.terms.consistency"])
def test_a_term_gets_its_settings_in_their_types(section):
    config = compose_config([f"{section}.noise=no", f"{section}.resamples=3.0"])
    term = build_reward(config.reward, []).terms["consistency"]
    assert term.noise is False and repr(term.resamples) == "3"


def test_a_stored_config_with_a_bad_one_still_opens(tmp_path):
    config = compose_config()
    config.reward.terms["consistency"]["truncation_ratio"] = -3
    (tmp_path / "config.yaml").write_text(config_to_yaml(config))
    assert read_config(tmp_path / "config.yaml") == config
