"""The unit at the end of an open answer, by one name however it is written."""

import re

_SPELLINGS = """
    mm millimeter millimetre | cm centimeter centimetre | dm | m meter metre
    | km kilometer kilometre | in inch inches | ft foot feet | yd yard | mi mile
    | mg milligram | g gram | kg kilogram | lb pound | oz ounce
    | mL ml milliliter millilitre | L liter litre
    | ms | s sec second | min minute | h hr hour | day | week | month | year | mi/h mph
    | N newton | kN | J joule | kJ | W watt | kW | V volt | A amp ampere | Ω ohm | C coulomb
    | Hz hertz | kHz | Pa pascal | kPa | K kelvin | mol mole | °C | °F
    | dollar | cent | euro | am AM | pm PM
"""
_UNITS = {
    name + plural: names[0]
    for names in map(str.split, _SPELLINGS.split("|"))
    for name in names
    for plural in ("", "s" * (len(name) > 2))
}
_MARKUP = re.compile(r"\\(?:text|mathrm) ?\{([^{}]*)\}|\\[,; ]")
_POWER = r"(?:\^\{?[23]\}?)?"
_QUANTITY = re.compile(
    r"(?P<value>.*[\d})]|.*\\pi)(?P<space> *)(?:(?:square|cubic|sq) )?(?P<unit>°?[A-Za-zΩ]+)"
    rf"{_POWER}(?:(?:/| per )(?P<per>[A-Za-z]+){_POWER})?"
)


def split_unit(latex: str) -> tuple[str, str]:
    """The value and its unit, or the whole text and "". A unit's power is left out."""
    plain = _MARKUP.sub(lambda markup: f" {markup[1] or ''}", latex)
    plain = re.sub(r"\^\{?\\circ\}? *", "°", plain).strip()
    if not (quantity := _QUANTITY.fullmatch(plain)):
        return latex, ""
    names = [name for name in quantity.group("unit", "per") if name]
    # "2h" and "2m^2" are more often algebra, and "12m" a length.
    is_algebra = len("".join(names)) == 1 and not (quantity["space"] or plain[-1] in "mg")
    if is_algebra or not all(name in _UNITS for name in names):
        return latex, ""
    return quantity["value"], "/".join(_UNITS[name] for name in names)
