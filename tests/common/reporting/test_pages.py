import pytest

from tests.browser import open_page


@pytest.mark.parametrize(
    ("html", "problem"),
    [
        ('<img src="beside.png">', "request: file:.*beside.png"),
        ("<script>missing()</script>", "exception: missing is not defined"),
        ("<script>console.error('oh')</script>", "console: oh"),
        ("<script>alert(1)</script>", "dialog: 1"),
    ],
)
def test_the_browser_notices_a_page_that_misbehaves(tmp_path, browser, html, problem):
    (tmp_path / "page.html").write_text(html)
    with pytest.raises(AssertionError, match=problem), open_page(tmp_path / "page.html", browser):
        pass
