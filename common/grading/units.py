"""The unit, or the things counted, at the end of an open answer, by one name however written."""

import re
from collections import Counter
from typing import NamedTuple

from common.grading.unannounced import DOUBT

# A bare C may be either of two units, and no question could take one for the other.
_SPELLINGS = """
    mm millimeter millimetre 毫米 | cm centimeter centimetre 厘米 | dm 分米 | m meter metre mtr 米
    | km kilometer kilometre 千米 公里 | μm µm micrometer micron | nm nanometer | in inch inches
    | ft foot feet | yd yds yard | mi mile | hectare 公顷 | acre | gal gallon | L l liter litre 升
    | mL ml cc milliliter millilitre 毫升 | mg milligram 毫克 | g gm gram 克 | lb lbs pound
    | kg kgs kilogram 千克 公斤 | oz ounce | ton 吨 | ms | s sec second 秒 | min minute 分钟
    | h hr hrs hour 小时 | day 天 | week 周 | month 个月 | year yr yrs 年 岁 | am AM | pm PM
    | N newton 牛 | kN | J joule 焦 | kJ | eV | kWh | cal calorie | W watt 瓦 | kW 千瓦
    | V volt 伏 | A amp ampere 安 | mA | Ω ohm 欧 | Hz hertz | kHz | Pa pascal | kPa | MPa | atm
    | K kelvin | mol mole | C Celsius celsius coulomb | F Fahrenheit fahrenheit | ° deg degree 度
    | rad radian | dollar USD | cent | euro | rupee rs | yuan 元 | percent | th st nd rd | unit
    | person people 人 | 个 | 只 | 条 | 本 | 次 | 张 | 种 | 棵 | 块 | 辆 | 倍 | 件 | 名 | rpm
"""
_UNITS = {
    name + plural: names[0]
    for names in map(str.split, _SPELLINGS.split("|"))
    for name in names
    for plural in ("", "s" * (len(name) > 2))
}
_TEXT = r"\\(?:text(?:rm|bf|it)?|mathrm|mbox) ?\{((?:[^{}]|\{[-\w]+\})*)\}"
_EXPONENT = r"\^\{-?\d\}|\^-?\d(?!\d)|\{\^\d\}"
_DEGREE = r"\^ ?(?:\{ ?\\circ ?\}|\\circ)"
_REWRITES = (
    (_TEXT, r" \1"),
    (_DEGREE, " ° "),
    (r"\\cdot(?= *[A-Za-z])|(?<=[A-Za-z])[.,](?!m\b)", " "),
    (r"(?<=\b[apAP])\.(?=[mM])", ""),
    (r" +", " "),
    (r" per |每", "/"),
    (r"(?<![A-Za-z])mph\b", "mi/h"),
    (r"(?<![A-Za-z])k(?:mph|mh|ph)\b", "km/h"),
    (r"(?:(?<![A-Za-z])(?:square |sq(?![ur]) ?)|平方)([^\W\d]+)", r"\1^2"),
    (r"(?:(?<![A-Za-z])(?:cubic|cu) |立方)([^\W\d]+)", r"\1^3"),
    (r"(?<=[A-Za-z]) squared\b", "^2"),
    (r"(?<=[A-Za-z]) cubed\b", "^3"),
)
_LETTER = r"[^\W\d_]"
_WORDS = rf"(?:{_LETTER}|[° /]|{_EXPONENT}|(?<={_LETTER})[-'](?={_LETTER})|\([A-Za-z /]+\))++"
_PLAIN = re.compile(
    r"(.*?(?:(?:[\d})%]|\\pi)(?! ?[nrxy]\b)|(?<![A-Za-z])[nrxy](?= )))" rf"( ?)(?!\^)({_WORDS})"
)
_IN_TEXT = re.compile(
    rf"(.*?[\w}})%!]) ?((?:{_DEGREE}|\\mu)? ?{_TEXT}"
    rf"(?:{_TEXT}|{_EXPONENT}|{_DEGREE}|\\(?:cdot|times|mu|Omega)|[ /])*+)"
)
_FACTOR = re.compile(rf"(°|{_LETTER}+) ?(?:\^\{{?(-?\d))?")
_NUMBER = re.compile(r"-?[\d.,]+(?:[eE][-+]?\d+| ?\\times ?10\^\{?-?\d+\}?)?")
_EXACT_NUMBER = re.compile(r"(?:[-\d./{} ]|\\[dt]?frac|\\sqrt)+")
_IDLE = (
    r"long|wide|tall|high|deep|thick|old|away|apart|each|total|altogether|remain(?:ing)?|shown"
    r"|are|visible|o'clock|in (?:total|all|length|width|height|depth|area|volume|diameter)"
)
_REMARKS = re.compile(
    rf"(?: (?:{_IDLE}|(?:north|south)?-?(?:east|west)|north|south|left|right|(?:up|down)(?:wards?)?"
    r"|(?:counter|anti)?-?clockwise|more|less|fewer|increase|decrease|rise|gain|profit|loss|noon"
    r"|(?:of|(?:in|on|to|from|above|below) (?:the|this|each))(?: [a-z]+){1,3}+))++$"
)
_COUNTED = re.compile(r"((?:[A-Za-z][-a-z]+(?<!s) ){0,3})([A-Za-z][-a-z]{2,})")
_PLURAL = re.compile(r".*[aeiouy].*(?<![su])s|(?:wo)?men|children|people|teeth|fish|sheep|[dm]ice")
# After a number, these words make another number of it, a bound or a product.
_CHANGES_NUMBER = re.compile(
    r"(?i)\b(?:and|(?:^to|below)(?! the)|than|plus|minus|over|least|most|m(?:in|ax)imum|max|false"
    r"|possibly|squared|cubed|power|factorial|root(?!s)|doubled?|tripled?|twice|halved?|half(?!-)"
    r"|divided|multiplied|third|quarter|dozen|lakh|crore|mil|[mb]n|negative|infinity|zero|one(?!s)"
    r"|two|three|five|nine|twelve|(?:four|six|seven|eight|ten|eleven|hundred|thousand)(?:th)?"
    r"|\w+(?:illion|teen)(?:th)?|(?:fif|eigh|nin|twelf|\w+tie)th"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:sin|cos|tan|cot)h?|log|alpha|beta|gamma|delta"
    r"|theta|lambda|rho|sigma|tau|phi|omega|abc?|[xyz]+|^a$|(?-i:[beijk](?!s)))s?\b"
    r"|[一二两三四五六七八九十百千万亿](?![角边面棱])|[半多余几或至少最以非负]"
)


class Unit(NamedTuple):
    """Any part may be left out, which makes it "". A part that both sides give must agree."""

    kind: str = ""
    """The "red" of "3 red balls"."""
    name: str = ""
    power: str = ""
    """Apart from the name, since "square units" gives only this."""
    remark: str = ""
    """The "north" of "5 km north"."""

    def agrees_with(self, other: "Unit") -> bool:
        parts = (sorted(pair, key=len) for pair in zip(self, other, strict=True))
        # Either half of "°C" may stand for it.
        return all(a in ("", b) or (b in ("C °", "F °") and a in b) for a, b in parts)


def read_quantity(latex: str) -> tuple[str, Unit]:
    """The value and its unit, or the whole text and an empty unit."""
    return _in_text(latex) or _in_plain_words(latex) or (latex, Unit())


def split_unit(latex: str) -> tuple[str, str]:
    """The value and its unit's name, or the whole text and ""."""
    value, unit = read_quantity(latex)
    return value, unit.name


def _in_text(latex: str) -> tuple[str, Unit] | None:
    """What is set as text is no algebra, so it needs no known name."""
    if not (quantity := _IN_TEXT.fullmatch(latex)):
        return None
    words = re.sub(r"\\mu ?", "μ", _normalise(quantity[2])).replace(r"\Omega", "Ω")
    words = re.sub(r"\\times|\\\$|[¢€£{}]|\.$", "", words)
    if not re.fullmatch(f"(?:{_WORDS})?", words) or _changes_number(words):
        return None
    head, remark = _split_remarks(words.strip())
    # In `5 cm\text{ long}`, the unit stands before the text.
    if not head and (plain := _in_plain_words(latex)):
        return plain
    return quantity[1], _counted(head, remark, quantity[1]) or _measure(head, remark)


def _in_plain_words(latex: str) -> tuple[str, Unit] | None:
    """Only known units, things counted and known remarks, since `2 mgh` is algebra."""
    if not (quantity := _PLAIN.fullmatch(_normalise(latex))) or _changes_number(quantity[3]):
        return None
    value, space, words = quantity.groups()
    head, remark = _split_remarks(words)
    if all(name in _UNITS for name, _ in _FACTOR.findall(head)):
        return None if _is_algebra(value, space, head) else (value, _measure(head, remark))
    unit = _counted(head, remark, value)
    return (value, unit) if unit and space else None


def _normalise(latex: str) -> str:
    for pattern, replacement in _REWRITES:
        latex = re.sub(pattern, replacement, latex)
    return latex.strip()


def _changes_number(words: str) -> bool:
    unknown = re.sub(rf"{_LETTER}+", lambda name: "_" if name[0] in _UNITS else name[0], words)
    return bool(DOUBT.search(unknown) or _CHANGES_NUMBER.search(unknown))


def _split_remarks(words: str) -> tuple[str, str]:
    remarks = found[0] if (found := _REMARKS.search(f" {words}")) else ""
    telling = re.sub(rf" (?:{_IDLE}|to the)\b", "", remarks)
    return f" {words}".removesuffix(remarks).strip(), telling.strip()


def _is_algebra(value: str, space: str, head: str) -> bool:
    """As `2h`, `6 s^2` and `4\\pi A` are, but not `2 h`, `12m`, `3/2 s` and `4\\pi m^2`."""
    names = [name for name, _ in _FACTOR.findall(head)]
    if "/" in head or not names or not all(re.fullmatch("[A-Za-z]|mg", name) for name in names):
        return False
    if _NUMBER.fullmatch(value) and (space or head in ("m", "g", "mg")):
        return not re.fullmatch(r"[A-Za-z ]+|m\^.*", head)
    is_measure = names == ["m"] or (head in ("g", "h", "s") and _EXACT_NUMBER.fullmatch(value))
    return not (space and is_measure)


def _counted(head: str, remark: str, value: str) -> Unit | None:
    """A plural with its adjectives. Nobody writes a factor of 1, so there any noun will do."""
    if not (things := _COUNTED.fullmatch(head)) or _UNITS.keys() & head.lower().split():
        return None
    kind, noun = things[1].strip().lower(), things[2].lower()
    is_noun = _PLURAL.fullmatch(noun) or (value == "1" and not noun.endswith(("ed", "ly")))
    return Unit(kind, _singular(noun), "", remark) if is_noun else None


def _measure(head: str, remark: str) -> Unit:
    """One name for `m/s^2` and `m s^{-2}`."""
    powers = Counter[str]()
    for slashes, part in enumerate(head.split("/")):
        for name, power in _FACTOR.findall(part):
            # Case tells mA from MA, but not Meters from meters.
            name = name.lower() if len(name) > 3 else name
            powers[_UNITS.get(name) or _singular(name)] += int(power or 1) * (-1 if slashes else 1)
    names = [name if n == 1 else f"{name}^{n}" for name, n in sorted(powers.items())]
    power = str(max(powers.values(), default=""))
    if list(powers) == ["unit"]:
        return Unit(power="" if power == "1" else power, remark=remark)
    return Unit("", " ".join(names), power, remark)


def _singular(noun: str) -> str:
    return re.sub(r"(?<=x)es$|(?<=[cs]h|ss)es$|(?<=..)(?<!s)s$", "", noun)
