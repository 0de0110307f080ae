import pytest

from common.config.keys import differences
from common.config.load import compose_config, config_to_yaml, read_config
from common.config.messages import as_user_errors
from common.errors import UserError

KEY = "prompt.template_options"


@pytest.mark.parametrize(
    "typed",
    [
        f"{KEY}.enable_thinking=false",
        f"prompt=boxed +{KEY}.enable_thinking=false",
        f"prompt=short {KEY}={{enable_thinking:false}}",
        f"+{KEY}={{enable_thinking:false,other:null}}",
    ],
)
def test_each_natural_form_works_and_is_stored(tmp_path, typed):
    config = compose_config(typed.split())
    assert config.prompt.template_options == {"enable_thinking": False}
    (tmp_path / "config.yaml").write_text(config_to_yaml(config))
    assert read_config(tmp_path / "config.yaml") == config


def test_a_changed_option_is_a_changed_setting():
    old, new = (compose_config(["output_dir=x", *more]) for more in ([], [f"+{KEY}.a=0"]))
    assert old.prompt.template_options == {}
    assert differences(old, new) == {f"{KEY}.a": (None, 0)}


@pytest.mark.parametrize("typed", [f"{KEY}.effort=low", f"{KEY}={{effort:low}}"])
def test_another_option_is_told_to_take_a_plus(typed):
    with pytest.raises(UserError, match=rf"needs a plus: \+{KEY}"), as_user_errors():
        compose_config([typed])
