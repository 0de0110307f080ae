"""One spelling for text that Markdown, LaTeX and Unicode can write in many ways."""

import re

_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    ord(sign): ord(plain)
    for sign, plain in zip("。、【】“”「」‘’−–—\u3000\xa0", '.,[]""""\'\'---  ', strict=True)
}
_END_OF_TEXT = re.compile(r"</s>|<\|\w{1,20}\|>|<eos>|<end_of_turn>")
_EMPHASISED_LETTER = re.compile(r"(?:\*\*|bf ?\{)([A-Z])(?:\*\*|\})")
_NAMES = r"\pi \sqrt \times \cdot \div \circ \angle \le \ge \infty \pm \approx /"
COMMANDS = dict(zip("π√×·÷°∠≤≥∞±≈⁄", _NAMES.split(), strict=True))
_SIGNS = {command: sign for sign, command in COMMANDS.items() if sign in "π√×°∠"}
_SIGNS |= {r"\cdot": "×", r"\degree": "°", "degrees": "°", r"\approx": "=", "≈": "=", r"\%": "%"}
_SIGNS |= {"²": "^2", "³": "^3"}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
_THOUSANDS = re.compile(
    r"(?<![\w.^])[1-9]\d{0,2}(?:(?:[^\S\n]|['_]|\\[,;: ] ?|\{,\}|,\\!)\d{3})+(?![\d/])"
)
_ROOT = re.compile(
    r"(?:\\sqrt(?!\d\d)|(?<!\\)sqrt|√) ?(?:(\d+(?:\.\d+)?|[A-Za-zπ])|\(((?:[^()]|\([^()]*\))*)\))"
)
_MARKUP = re.compile(
    r"\\(?:text[a-z]*|math[a-z]+|boxed|[fm]box|bold[a-z]*|bf|rm|underline|displaystyle|[dt]?frac"
    r"|left|right|q?quad|[Ll]arge)(?![a-z])|\\[()\[\],;:!\\ $]|</?(?:b|u|i|p|em|strong)>"
    r"|[$*`\"~#]|\^(?=[ {]{0,3}°)|(?<!\w)[_']+|[_']+(?!\w)"
)
_SHORT_FRACTION = re.compile(r"(\\[dt]?frac) ?(\d|\{\w{1,9}\}) ?(\d)")
_FRACTION_BAR = re.compile(r"(\\[dt]?frac ?\{(?:[^{}]|\{[^{}]{0,40}\}){0,40}\}) ?(?=\{)")
_BRACED_SUM = re.compile(r"\{((?:[^{}]|\{[^{}]{0,40}\}){1,40})\}(?=/)|(?<=[/√^])\{([^{}]{1,40})\}")
_TOKEN = re.compile(
    r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d*\.\d+|\d+|(?:[A-Za-z]\.){2,}"
    r"|[A-Za-z][A-Za-z0-9_']*|\n|[^\s{}\\]"
)
_LABEL_DOT = re.compile(r"(?<=[A-Za-z)]\.)(?=\d)")
_LINE_BREAKS = re.compile(r"\n\s*")


def simplify(text: str) -> str:
    """Replace full-width signs by ASCII and blank out end-of-text markers, keeping offsets."""
    if not text.isascii():
        text = text.translate(_ASCII_FORMS)
    return _END_OF_TEXT.sub(lambda marker: " " * len(marker[0]), text)


def plain_maths(text: str) -> str:
    """One spelling for `3 400`, `pi` and `sqrt(2)`. A plain comma stays: it may part a list."""
    text = _THOUSANDS.sub(lambda number: re.sub(r"\D", "", number[0]), text)
    return _ROOT.sub(r"\\sqrt{\1\2}", re.sub(r"(?<![\\A-Za-z])[Pp]i(?![A-Za-z])", "π", text))


def tokenize(text: str) -> str:
    """The words, numbers, signs and line breaks of a short text, each followed by one space.

    Markup is dropped, except that a letter in bold is given brackets: both mark it as a label.
    """
    text = _EMPHASISED_LETTER.sub(lambda bold: bold[0].replace(bold[1], f"({bold[1]})"), text)
    text = _SIGN.sub(lambda sign: _SIGNS[sign[0]], plain_maths(text))
    text = _SHORT_FRACTION.sub(r"\1{\2}{\3}", text)
    if "{" in text:
        text = _FRACTION_BAR.sub(r"\1/", text)
        text = _BRACED_SUM.sub(_bracket_sum, text)
    text = _LABEL_DOT.sub(" ", _MARKUP.sub(" ", text))
    return "".join(f"{token} " for token in _TOKEN.findall(_LINE_BREAKS.sub("\n", text.strip())))


def _bracket_sum(group: re.Match[str]) -> str:
    """Keep (1+x)/2 apart from 1+x/2 once the braces are gone."""
    content = (group[1] or group[2]).strip()
    return f"({content})" if "+" in content[1:] or "-" in content[1:] else f" {content} "
