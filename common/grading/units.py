"""The unit, or the things counted, at the end of an open answer, by one name however written."""

import re

from common.grading.unannounced import DOUBT

# A bare C may be either of two units, and no question could take one for the other.
_SPELLINGS = """
    mm millimeter millimetre 毫米 | cm centimeter centimetre 厘米 | dm 分米 | m meter metre 米
    | km kilometer kilometre 千米 公里 | in inch inches | ft foot feet | yd yard | mi mile
    | mg milligram 毫克 | g gram 克 | kg kilogram 千克 公斤 | lb pound | oz ounce | ton 吨
    | mL ml cc milliliter millilitre 毫升 | L l liter litre 升 | ms | s sec second 秒
    | min minute 分钟 | h hr hour 小时 | day 天 | week 周 | month 个月 | year yr 年 岁 | mi/h mph
    | N newton 牛 | kN | J joule 焦 | kJ | W watt 瓦 | kW | V volt 伏 | A amp ampere 安 | Ω ohm 欧
    | Hz hertz | kHz | Pa pascal | kPa | K kelvin | mol mole | C Celsius coulomb | F Fahrenheit
    | ° deg degree 度 | dollar | cent | euro | yuan 元 | am AM | pm PM | th st nd rd | hectare 公顷
    | 个 | 只 | 条 | 人 | 本 | 次 | 张 | 种 | 棵 | 块
"""
_UNITS = {"unit": "", "units": ""} | {
    name + plural: names[0]
    for names in map(str.split, _SPELLINGS.split("|"))
    for name in names
    for plural in ("", "s" * (len(name) > 2))
}
_MARKUP = re.compile(r"\\(?:text|mathrm|mbox) ?\{((?:[^{}]|\{\d\})*)\}")
_POWER = re.compile(r"\b(?:square |cubic |sq(?!u) ?)(?=\w)|[平立]方|(?<=[A-Za-z]) ?\^\{?[23]\}?$")
_NAME = re.compile(r"°|[^\W\d_]+")
_VALUE = r".*?(?:(?:[\d})%]|\\pi)(?! ?[nrxy]\b)|(?<![A-Za-z])[nrxy](?= ))"
_QUANTITY = re.compile(rf"({_VALUE})( ?)((?:[^\W\d_]|[° /]|\^\{{?[23]\}}?(?![\d}}]))+)")
_NUMBER = re.compile(r"-?[\d.,]+(?:[eE][-+]?\d+| ?\\times ?10\^\{?-?\d+\}?)?")
# After a number, these words make another number of it, or a bound.
_CHANGES_NUMBER = re.compile(
    r"(?i)\b(?:and|to|than|time|plus|minus|over|least|most|above|below|squared|cubed|factorial|root"
    r"|hundred|thousand|\w+illion|dozen|lakh|crore|half|halve|third|quarter|(?!month)\w{3,}th|zero"
    r"|one|two|three|four|five|six|seven|eight|nine|ten|\w+teen|negative|sin|cos|tan|log|alpha|beta"
    r"|theta|abc?|[xyz]+|(?-i:[iek]))s?\b"
)


def split_unit(latex: str) -> tuple[str, str]:
    """The value and its unit, or the whole text and "". An area's or volume's power is left out."""
    plain = re.sub(r"\^ ?\{? ?\\circ ?\}?", " ° ", _MARKUP.sub(r" \1", latex))
    plain = re.sub(r"(?<=\bsq)\.|(?<=\b[ap])\.(?=m)", "", " ".join(plain.split()))
    if not (quantity := _QUANTITY.fullmatch(plain.replace(" per ", "/"))):
        return latex, ""
    value, space, words = quantity.groups()
    unit = re.sub("[{}]", "", words if "/" in words else _POWER.sub("", words))
    if unknown := "".join(name for name in _NAME.findall(unit) if name not in _UNITS):
        is_plain = space and re.match("[a-z]{3}|[a-z]{2} ", unit)
        if not unknown.isascii() or DOUBT.search(unit) or _CHANGES_NUMBER.search(unit):
            return latex, ""
    else:
        # `2h`, `6 s^2` and `4\pi A` are algebra, but `2 h`, `12m` and `4\pi m^2` are not.
        is_measure = (space or words in ("m", "g", "mg")) and _NUMBER.fullmatch(value)
        is_letter = re.fullmatch("[A-Za-z]|mg", unit)
        is_plain = not is_letter or (is_measure and unit == words) or (space and unit == "m")
    unit = _NAME.sub(lambda name: _UNITS.get(name[0], name[0].removesuffix("s")), unit)
    return (value, unit) if is_plain or _MARKUP.search(latex) else (latex, "")
