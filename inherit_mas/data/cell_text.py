"""A spreadsheet's number or date as its cell shows it, by the cell's format code."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_PART = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]|am/pm|general|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_NUMERAL = re.compile(r"(?P<whole>[0#,]*[0#])?(?:\.(?P<fraction>[0#]+))?")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MONTHS = ["January", "February", "March", "April", "May", "June", "July"]
_MONTHS += ["August", "September", "October", "November", "December"]


def cell_text(value: object, code: str = "") -> str:
    """The text of a cell. Without a code, or with a rare one, a number is written in full and a date as ISO 8601.

    Example:
        >>> cell_text(7.0, "000"), cell_text(date(2024, 2, 1), "d mmm yy"), cell_text(date(2024, 2, 1))
        ('007', '1 Feb 24', '2024-02-01')
    """
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, _sections(code)) or (
                str(int(Decimal(str(value)))) if value % 1 == 0 else f"{value:.15g}"
            )
        case timedelta():
            return _duration(round(value.total_seconds()), code.lower() or "h:mm:ss")
        case date() | time() if code:
            return _moment(value, _sections(code)[0]) or str(value)
    return str(value)


def _duration(total_seconds: int, code: str) -> str:
    minutes, seconds = divmod(abs(total_seconds), 60)
    text = str(minutes) if "[m" in code else f"{minutes // 60}:{minutes % 60:02}"
    return "-" * (total_seconds < 0) + text + (f":{seconds:02}" if "s" in code else "")


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    """The parts of the code for positive numbers, then perhaps for negative ones and for zero."""
    sections: list[list[str]] = [[]]
    for part in _PART.findall(code):
        if part == ";":
            sections.append([])
        else:
            sections[-1].append(part)
    return sections


def _literal(part: str) -> str:
    if part.startswith("[$"):  # a currency, then a locale
        return part[2:-1].partition("-")[0]
    return "" if part[0] in "[_*" else part[1:] if part[0] == "\\" else part.strip('"')


def _number(value: float, sections: list[list[str]]) -> str:
    has_own_sign = value < 0 and len(sections) > 1
    parts = sections[has_own_sign]
    places = [index for index, part in enumerate(parts) if part in ("0", "#")]
    if not places or {"E", "e", "?"} & {*parts} or any(part[:2] in ("[<", "[>", "[=") for part in parts):
        return ""
    first, last = places[0] - (parts[places[0] - 1] == "."), places[-1] + 1
    if first < 0 or parts[last : last + 1] == [","] or not Decimal(value).is_finite():  # the comma counts thousands
        return ""
    size = abs(Decimal(f"{value:.15g}")) * 100 ** parts.count("%")
    before, after = ("".join(map(_literal, side)) for side in (parts[:first], parts[last:]))
    return f"{'-' * (value < 0 and not has_own_sign)}{before}{_digits(size, parts[first:last])}{after}".strip()


def _digits(size: Decimal, parts: list[str]) -> str:
    if numeral := _NUMERAL.fullmatch("".join(parts)):
        whole, fraction = numeral["whole"] or "", numeral["fraction"] or ""
        left, _, right = f"{_EXACT.quantize(size, Decimal(10) ** -len(fraction)):f}".partition(".")
        left = f"{int(left):,}" if "," in whole else left.zfill(whole.count("0"))
        return f"{left}.{right.rstrip('0').ljust(fraction.count('0'), '0')}".removesuffix(".")
    # Digits among other marks, as in a telephone number. They fill their places from the right.
    digits, shown = list(f"{_EXACT.quantize(size, Decimal(1)):f}"), []
    for part in reversed(parts):
        shown.append((digits.pop() if digits else part.strip("#")) if part in ("0", "#") else _literal(part))
    return "".join([*digits, *reversed(shown)])


def _moment(value: date | time, parts: list[str]) -> str:
    if not isinstance(value, datetime):
        value = datetime.combine(value, time()) if isinstance(value, date) else datetime.combine(date.min, value)
    value += timedelta(milliseconds=500)  # a time is stored as a fraction of a day, so it may fall just short
    codes = [part.lower() for part in parts]
    fields = [index for index, code in enumerate(codes) if code[0] in "ymdhs"]
    if not fields or "0" in codes or {"[$-f800]", "[$-f400]", "[$-x-sysdate]", "[$-x-systime]"} & {*codes}:
        return ""  # the last four stand for the settings of whoever opens the file
    half = "AM" if value.hour < 12 else "PM"
    shown = [half if part.lower() == "am/pm" else _literal(part) for part in parts]
    hour = (value.hour % 12 or 12) if "am/pm" in codes else value.hour
    numbers = {"y": value.year % 100, "m": value.month, "d": value.day, "h": hour, "s": value.second}
    names = {"y": str(value.year), "m": _MONTHS[value.month - 1], "d": _DAYS[value.weekday()]}
    letters = " " + "".join(codes[index][0] for index in fields) + " "
    for before, letter, after, index in zip(letters, letters[1:], letters[2:], fields, strict=False):
        width = len(codes[index])
        if width > 2 and letter in names:
            shown[index] = names[letter][: 3 if width == 3 and letter != "y" else None]
        else:
            is_minute = letter == "m" and (before == "h" or after == "s")
            shown[index] = f"{value.minute if is_minute else numbers[letter]:0{2 if letter == 'y' else width}}"
    return "".join(shown).strip()
