"""Dates, as people and programs write them."""

import re
import unicodedata
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache

from trainkit.data.columns.cells import Cell

_LONGEST = 100
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, None)}
_MONTHS_ELSEWHERE = (
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_IN_ENGLISH = {"mrz": "march", "mrt": "march"} | {
    name[:length]: english
    for names in _MONTHS_ELSEWHERE
    for name, english in zip(names.split(), _MONTHS, strict=True)
    for length in (3, 4, None)
    if name[:length] != "jui"  # juin or juillet
}
_HOURS_EAST = {
    name: hours
    for hours, names in {
        -10: "hst",
        -9: "akst",
        -8: "pst akdt",
        -7: "mst pdt",
        -6: "cst mdt",
        -5: "est cdt",
        -4: "edt",
        -3: "brt",
        0: "z utc gmt wet",
        1: "cet bst west",
        2: "cest eet sast",
        3: "eest msk",
        5.5: "ist",
        8: "hkt sgt awst",
        9: "jst kst",
        10: "aest",
        11: "aedt",
        12: "nzst",
        13: "nzdt",
    }.items()
    for name in names.split()
}

_TIME = r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?)?"
_DATE = re.compile(r"(\d{4}|\d\d?|[a-z]{3,9})(\.? |[-/.])(\d\d?|[a-z]{3,9})([.,]? |[-/.])(\d{4}|\d\d?)" + _TIME)
_COMPACT_CLOCK = re.compile(r"^(\d{8})[t_ ]?(\d\d)(\d\d)(\d\d)?(?!\d)")
_CLOCK = re.compile(
    r"(?:^|(?<=\d)[t:_]|,? (?:at |- )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    rf"(?: ?(?P<half>[ap])\.?m\.?)?(?: ?(?P<zone>{'|'.join(_HOURS_EAST)}))?"
    # A name after an offset says no more than the offset.
    r"(?: ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: ?(?:\(.*\)|\[.*\]|[a-z]{3,4}$))?)?(?=$|,? )"
)
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?"
_FILLING = re.compile(rf"^{_WEEKDAY},? |,? \(?{_WEEKDAY}\)?$|(?<=\d)(?:st|nd|rd|th|er)\b| (?:of|de)(?= )")
_YEAR, _MONTH = r"(?P<y>(?:19|20)\d\d)", r"(?P<m>0[1-9]|1[0-2])"
_SPELLINGS = {
    re.compile(pattern): plain
    for pattern, plain in {
        rf"{_YEAR}{_MONTH}(?P<d>\d\d)(?:\.0)?": "{y}-{m}-{d}",
        rf"(?P<first>\d\d?)(?P<second>\d\d){_YEAR}": "{first}/{second}/{y}",
        r"(?P<d>\d\d?)(?P<m>[a-z]{3,9})(?P<y>\d{4}|\d\d)": "{d} {m} {y}",
        r"(?P<d>\d\d?)\. (?P<m>\d\d?)\. (?P<y>\d{4})": "{d}.{m}.{y}",
        rf"{_YEAR}[年년.] ?(?P<m>\d\d?)[月월.] ?(?P<d>\d\d?)[日일.]?": "{y}-{m}-{d}",
        # A month, a quarter or a week stands for its first day.
        rf"{_YEAR}[-/m]{_MONTH}": "{y}-{m}-1",
        rf"{_YEAR}[年년] ?(?P<m>\d\d?)[月월]": "{y}-{m}-1",
        rf"(?P<m>\d\d?)[-/.]{_YEAR}": "{y}-{m}-1",
        rf"(?P<m>[a-z]{{3,9}})[-/.,]? ?{_YEAR}": "1 {m} {y}",
        rf"{_YEAR}[-/ ](?P<m>[a-z]{{3,9}})": "1 {m} {y}",
        rf"{_YEAR}[-/ ]?q(?P<quarter>[1-4])": "{y}-{m}-1",
        rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}": "{y}-{m}-1",
    }.items()
}
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:[0-5]\d)?", re.ASCII)
_WEEK = re.compile(r"\d{4}-?w\d\d(?:-?\d)?")
_SHORT_YEAR = re.compile(r"\d\d([-.])\d\d\1\d\d")


def as_date(cell: Cell, order: str) -> datetime | None:
    """With its zone, if it names one. `order`, dmy or mdy, is for dates such as 01/02/2024; ymd refuses them.

    It also reads what may be a number, a code or a version, such as 20240131, so the column has to decide.
    """
    try:
        if ISO_TIME.fullmatch(text := str(cell)):  # of which a column has the most different ones; ten times faster
            return datetime.fromisoformat(text)
        day, clock = day_and_clock(cell)
        midnight = _midnight(day, order)
        return datetime.combine(midnight, _time(clock)) if midnight and clock else midnight
    except ValueError:
        return None


def is_date(cell: Cell) -> bool:
    return bool(as_date(cell, "dmy") or as_date(cell, "mdy"))


def day_and_clock(cell: Cell) -> tuple[str, re.Match[str] | None]:
    """If it is a date: its day in one of the plain spellings, and the time of day."""
    if len(text := str(cell)) > _LONGEST:
        return "", None
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    text = _COMPACT_CLOCK.sub(lambda parts: f"{parts[1]} {parts[2]}:{parts[3]}:{parts[4] or '00'}", text)
    clock = _CLOCK.search(text)
    return _respelt((text[: clock.start()] + text[clock.end() :]).strip(", ") if clock else text), clock


def as_plain_date(cell: Cell, order: str) -> datetime | None:
    """In a spelling that can be nothing but a date. It is the clock's time, without its zone."""
    parts = _DATE.fullmatch(" ".join(str(cell).lower().split()))
    if not parts:
        return None
    first, gap, second, _, third, hour, minute, seconds, half = parts.groups()
    if first.isalpha() or second.isalpha():
        order = "mdy" if first.isalpha() else "ymd" if len(first) == 4 else "dmy"
    elif " " in gap:
        return None
    elif len(first) == 4:
        order = "ymd"
    elif gap == "." and len(third) == 4:
        order = "dmy"
    elif order == "ymd" or not (len(third) == 4 or gap == "/"):  # 1.2.10 and 1-2-10 are versions and codes
        return None
    year, month, day = ((first, second, third)[order.index(part)] for part in "ymd")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    try:
        full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
        moment = datetime(full_year, int(_MONTH_NUMBERS.get(month, month)), int(day))
        return moment.replace(hour=hours, minute=int(minute or 0), second=int(seconds or 0)) if len(year) > 1 else None
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def _respelt(day: str) -> str:
    day = re.sub(r"[^\W\d_]{3,}", lambda word: _IN_ENGLISH.get(word[0], word[0]), _FILLING.sub("", day))
    for pattern, plain in _SPELLINGS.items():
        if found := pattern.fullmatch(day):
            parts = found.groupdict()
            return plain.format_map(parts | ({"m": 3 * int(parts["quarter"]) - 2} if "quarter" in parts else {}))
    return day


@lru_cache(maxsize=4096)
def _midnight(day: str, order: str) -> datetime | None:
    if _WEEK.fullmatch(day):
        return datetime.combine(date.fromisoformat(day.upper()), time())
    if short := _SHORT_YEAR.fullmatch(day):
        return as_plain_date(day.replace(short[1], "/"), "dmy" if short[1] == "." else order)
    return as_plain_date(day, order)


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"]) % 12 + 12 * (clock["half"] == "p") if clock["half"] else int(clock["hour"])
    zone = None
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(offset if clock["sign"] == "+" else -offset)
    elif clock["zone"]:
        zone = timezone(timedelta(hours=_HOURS_EAST[clock["zone"]]))
    microseconds = int((clock["part"] or "").ljust(6, "0")[:6])
    return time(hour, int(clock["minute"]), int(clock["second"] or 0), microseconds, zone)
