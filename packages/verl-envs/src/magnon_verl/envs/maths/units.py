"""Tells the unit at the end of an answer from a last variable, and from words that change it."""

import math
import re
from collections import Counter
from string import ascii_lowercase

TEXT = r"\\(?:text(?:bf|rm|it|sf|tt|up|normal)?|mbox|math(?:rm|bf|sf)|si|unit)"
"""The commands that set their argument as words."""
PLAIN_NUMBER = re.compile(r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)")
COUNTS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    *("nineteen", "twenty"),
)
CHANGES_VALUE = (
    r"or|not|plus|minus|negative|times|half|twice|squared|cubed|factorial|dozen|\w+illions?"
    r"|thousand\w*|hundred\w*|wrong|incorrect|least|most|maybe|perhaps|possibly|could|might"
)
"""Words that change or hedge the value beside them."""

_NOT_A_UNIT = re.compile(
    rf"\b(?:{CHANGES_VALUE}|and|than|alpha|beta|gamma|delta|theta|lambda|sigma|omega|phi"
    r"|tenths?|thirds?|halves|(?:four|fif|six|seven|eigh|nin)ths"
    rf"|{'|'.join(COUNTS)})\b",
    re.IGNORECASE,
)
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SPELLINGS = (
    *("% percent", "circ degree deg", "rad radian", "am", "pm", "cent", "dollar usd", "euro"),
    *("m meter metre", "cm centimeter centimetre", "mm millimeter millimetre", "nm nanometer"),
    *("km kilometer kilometre", "dm", "in inch inche", "ft foot feet", "yd yard", "mi mile"),
    *("g gram", "kg kilogram", "mg milligram", "lb pound", "oz ounce", "mol mole"),
    *("l L liter litre", "ml milliliter millilitre", "gal gallon"),
    *("s sec second", "ms millisecond", "min minute", "h hr hour", "day", "week", "month"),
    *("yr year", "J joule", "kj kilojoule", "N newton", "kn", "W watt", "kw kilowatt", "kwh"),
    *("V volt", "A amp ampere", "ohm", "K kelvin", "C coulomb", "hz hertz", "khz", "mhz"),
    *("pa pascal", "kpa", "atm", "ev", "cal calorie", "kcal", "rpm"),
)
_UNITS = {spelling: names.split()[0] for names in _SPELLINGS for spelling in names.split()}
_SIZES: dict[str, dict[str, float]] = {
    "time": {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "day": 86_400, "week": 604_800},
    "calendar": {"month": 1, "yr": 12},
    "length": {"nm": 1e-9, "mm": 1e-3, "cm": 1e-2, "dm": 0.1, "m": 1, "km": 1e3}
    | {"in": 0.0254, "ft": 0.3048, "yd": 0.9144, "mi": 1609.344},
    "mass": {"mg": 1e-3, "g": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237},
    "capacity": {"ml": 1e-3, "l": 1, "gal": 3.785411784},
    "angle": {"rad": 1, "circ": math.pi / 180},
    "money": {"cent": 0.01, "dollar": 1},
    "energy": {"J": 1, "kj": 1e3, "cal": 4.184, "kcal": 4184, "kwh": 3.6e6},
    "force": {"N": 1, "kn": 1e3},
    "power": {"W": 1, "kw": 1e3},
    "frequency": {"hz": 1, "khz": 1e3, "mhz": 1e6},
    "pressure": {"pa": 1, "kpa": 1e3, "atm": 101_325},
}
_MEASURES = {unit: (kind, size) for kind, sizes in _SIZES.items() for unit, size in sizes.items()}
_SHORTHANDS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bmph\b", "mi/h"),
        (r"\b(?:kph|kmph|kmh)\b", "km/h"),
        (r" (?:per|an?|each) ", "/"),
        (r"\b(?:square|sq) ([a-z]+)", r"\1^2"),
        (r"\b(?:cubic|cu) ([a-z]+)", r"\1^3"),
        (r"(?<=[a-z]) squared\Z", "^2"),
        (r"(?<=[a-z]) cubed\Z", "^3"),
    )
]
_POWER = r"\^(?:-?\d|\{-?\d\})"
_PHRASE = rf"(?:[A-Za-z./' -]|\\cdot|\\mu|\\Omega|{_POWER})++"
_MARKED = rf"(?:(?:\\mu ?)?{TEXT}\{{{_PHRASE}\}}|\\Omega)(?:{_POWER})?"
_COMPOUND = (
    rf"(?:{_MARKED}(?: ?(?:/|\\cdot)? ?{_MARKED})*+|\\frac\{{{_MARKED}\}}\{{{_MARKED}\}})"
    r"(?:/[a-z]++)?"
)
_SYMBOL = re.compile(r"(?:\\?(%)|\^ ?\{?\\(circ)\}?|(?<=\d)_\{?(\d+)\}?)\Z")
_IN_TEXT = re.compile(rf"(?:{_COMPOUND}|\[ ?{_COMPOUND} ?\]|(?:\\cdot )?\( ?{_COMPOUND} ?\))\Z")
_BARE = re.compile(
    rf"(?:(?<=[\d}})])|(?<=\\pi))(?: (?=[A-Za-z]){_PHRASE}| ?\[{_PHRASE}\]|\\cdot \({_PHRASE}\)"
    rf"|(?:cm|mm|km|kg|m[lL]|am|pm|ft|mph|m/s|km/h)(?:{_POWER})?)\Z"
)
_FACTOR = re.compile(r"(/ ?)?([A-Za-z]+)(?:\^(-?\d))?")
# Written without \text, these are as likely to be variables: h, 2 s^2, mg.
_LIKE_VARIABLES = re.compile(r"[A-Za-z](?:\^-?\d)?(?: [A-Za-z](?:\^-?\d)?)*|mg|ms|nm|kn|pa|mi|ev")
_USUALLY_UNITS = re.compile(r"[A-Za-z]{1,2}|m\^[23]|[NJ] [ms]|m s\^-[12]")


def split_unit(text: str) -> tuple[str, str]:
    """The formula and its unit. A unit that cannot be told from others, such as eggs, is empty."""
    if symbol := _SYMBOL.search(text):
        formula = text[: symbol.start()].strip()
        return (formula, "".join(symbol.groups(""))) if formula else (text, "")
    marked = _IN_TEXT.search(text)
    found = marked or _BARE.search(text)
    formula = text[: found.start()].strip() if found else ""
    if not found or not formula or formula.endswith(("+", "-", "=", ",", "\\cdot", "/")):
        return text, ""
    words = _flattened(found[0])
    scale, _, rest = words.partition(" ")
    if scale.lower() in _SCALES and PLAIN_NUMBER.fullmatch(formula):
        formula, words = rf"{formula}\times 10^{{{_SCALES[scale.lower()]}}}", rest
        if not words:
            return formula, ""
    after_number = PLAIN_NUMBER.fullmatch(formula.rpartition("=")[2].strip())
    unit = known_unit(words)
    if unit is None:
        # After a variable or a fraction, a few bare letters are more likely a product.
        counted = marked or after_number or re.match("[A-Za-z]{4}", words)
        return (formula, "") if counted and _is_a_noun(words, marked is not None) else (text, "")
    # Bold letters are vectors and matrices.
    doubtful = _LIKE_VARIABLES.fullmatch(words) and (marked is None or "\\mathbf" in marked[0])
    if doubtful and (marked or not (after_number and _USUALLY_UNITS.fullmatch(words))):
        return text, ""
    return formula, unit


def known_unit(words: str) -> str | None:
    """One spelling for all of `m/s`, `m s^-1` and `metres per second`, or None for no unit."""
    for pattern, replacement in _SHORTHANDS:
        words = pattern.sub(replacement, words)
    powers: Counter[str] = Counter()
    for divides, name, power in _FACTOR.findall(words):
        name = name if len(name) == 1 else name.lower()
        unit = _UNITS.get(name) or (len(name) > 2 and _UNITS.get(name.removesuffix("s")))
        if not unit:
            return None
        powers[unit] += int(power or 1) * (-1 if divides else 1)
    # A wage is given in dollars as often as in dollars an hour.
    money = [unit for unit in powers if unit in ("dollar", "cent", "euro")]
    spelt = [unit if power == 1 else f"{unit}^{power}" for unit, power in sorted(powers.items())]
    return " ".join(money or spelt) or None


def in_base_units(unit: str) -> tuple[dict[str, int], float]:
    """What a unit from `known_unit` measures, and its size: `km` is a length of 1000."""
    if unit == "%":
        return {}, 0.01
    dimension: Counter[str] = Counter()
    size = 1.0
    for factor in unit.split():
        name, _, power = factor.partition("^")
        kind, scale = _MEASURES.get(name, (name, 1))
        dimension[kind] += int(power or 1)
        size *= scale ** int(power or 1)
    return dict(dimension), size


def bears_on_value(word: str) -> bool:
    """Whether a word after a number, in a sentence, is its unit or changes it."""
    if word.casefold() in ("and", "times", "in", "not", "most") or len(word) == 1:
        return False
    return known_unit(word) is not None or _NOT_A_UNIT.search(word) is not None


def is_word(letters: str) -> bool:
    """Whether letters in a formula are a word, such as `area`, and no product, such as `mgh`."""
    spoken = re.search("[aeiouy]", letters.lower()) and not re.fullmatch("[a-dx-z]{,3}", letters)
    return len(letters) > 2 and bool(spoken) and letters.lower() not in ascii_lowercase


def _is_a_noun(words: str, marked: bool) -> bool:
    for pattern, replacement in _SHORTHANDS:
        words = pattern.sub(replacement, words)
    first = re.match("[A-Za-z]*", words)
    if not first or _NOT_A_UNIT.search(words):
        return False
    if marked:
        return not re.fullmatch(r"[A-Za-z](?:\^-?\d)?|[a-dx-z]{2,3}", words)
    return is_word(first[0]) or (len(first[0]) > 1 and known_unit(first[0]) is not None)


def _flattened(unit: str) -> str:
    """A unit's LaTeX as plain text, such as `m/s^2`."""
    unit = re.sub(r"\\frac\{(.*)\}\{(.*)\}", r"\1/\2", unit)
    unit = unit.replace("\\Omega", " ohm").replace("\\cdot", " ")
    unit = re.sub(rf"{TEXT}\{{", " ", unit)
    unit = re.sub(r"[{}\[\]().]", "", unit)
    return " ".join(re.sub(r"\\mu *", "micro", unit).split())
