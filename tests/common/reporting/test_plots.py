import base64
from xml.etree import ElementTree

import matplotlib

from common.plots import new_plot, svg_uri

AWKWARD = ["$\\frac{$", "<script>&", "答案", "a\x1bb"]


def draw():
    figure, axes = new_plot()
    axes.plot(range(4), label="$x^$")
    axes.set_xticks(range(4), AWKWARD)
    axes.set_title("$5 or $6")
    axes.legend()
    return svg_uri(figure)


def test_users_text_stays_text_in_a_plot(recwarn):
    svg = ElementTree.fromstring(base64.b64decode(draw().partition(",")[2]))
    assert {*AWKWARD[:3], "a\ufffdb", "$x^$", "$5 or $6"} <= set(svg.itertext())
    assert not recwarn


def test_a_plot_is_the_same_each_time_and_leaves_matplotlib_as_it_was():
    before = dict(matplotlib.rcParams.copy())
    assert draw() == draw()
    assert dict(matplotlib.rcParams.copy()) == before
