"""The unit at the end of an open answer, by one name however it is written."""

import re

# A bare C may be either of two units, and no question could take one for the other.
_SPELLINGS = """
    mm millimeter millimetre | cm centimeter centimetre | dm | m meter metre
    | km kilometer kilometre | in inch inches | ft foot feet | yd yard | mi mile
    | mg milligram | g gram | kg kilogram | lb pound | oz ounce
    | mL ml milliliter millilitre | L liter litre
    | ms | s sec second | min minute | h hr hour | day | week | month | year | mi/h mph
    | N newton | kN | J joule | kJ | W watt | kW | V volt | A amp ampere | Ω ohm
    | Hz hertz | kHz | Pa pascal | kPa | K kelvin | mol mole | °C C coulomb | °F F
    | dollar | cent | euro | am AM | pm PM
"""
_UNITS = {
    name + plural: names[0]
    for names in map(str.split, _SPELLINGS.split("|"))
    for name in names
    for plural in ("", "s" * (len(name) > 2))
}
_MARKUP = re.compile(r"\\(?:text|mathrm) ?\{([^{}]*)\}|\\[,; ]")
_QUANTITY = re.compile(
    r"(?P<value>.*[\d})]|.*\\pi)(?P<space> *)(?:(?:square|cubic|sq) )?(?P<unit>°?[A-Za-zΩ]+)"
    r"(?:\^\{?(?P<power>[23])\}?)?"
    r"(?:(?:/| per )(?P<per>[A-Za-z]+)(?:\^\{?(?P<per_power>[23])\}?)?)?"
)
_NUMBER = re.compile(r"-?[\d.,]+(?:[eE][-+]?\d+| ?\\times ?10\^\{?-?\d+\}?)?")


def split_unit(latex: str) -> tuple[str, str]:
    """The value and its unit, or the whole text and "". An area's or volume's power is left out."""
    plain = _MARKUP.sub(lambda markup: f" {markup[1] or ''}", latex)
    plain = re.sub(r"\^\{?\\circ\}? *", "°", plain).strip()
    if not (quantity := _QUANTITY.fullmatch(plain)):
        return latex, ""
    names = [name for name in quantity.group("unit", "per") if name]
    is_algebra = not _MARKUP.search(latex) and _reads_as_algebra(quantity)
    if is_algebra or not all(name in _UNITS for name in names):
        return latex, ""
    unit = "/".join(_UNITS[name] for name in names)
    return quantity["value"], unit + (quantity["per_power"] or "")


def _reads_as_algebra(quantity: re.Match[str]) -> bool:
    """As `2h`, `6 s^2` and `4\\pi A` do, but not `2 h` or `12m`."""
    unit = quantity["unit"]
    if quantity["per"] or not (len(unit) == 1 or unit == "mg"):
        return False
    is_set_apart = quantity["space"] or unit in ("m", "g", "mg")
    return not (is_set_apart and _NUMBER.fullmatch(quantity["value"]) and not quantity["power"])
