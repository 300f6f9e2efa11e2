"""Dates, quarters and times of day in their usual spellings. Imported on use: it needs Polars.

A date is cut into words, and Polars parses those by a list of formats. There is one list for each
order of day, month and year, and a column is read only if the lists that fit it agree.
"""

import functools

import numpy as np
import polars as pl

from propriety._base.types import Array
from propriety.data.columns import places_among

_SURE = ["%Y %m %d", "%Y%m%d", "%Y %m", "%m %Y", "%Y m %m", "%G w %V"]
_SURE += ["%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y", "%Y %b"]
FORMATS = {
    "dmy": [*_SURE, "%d %m %Y", "%d%m%Y", "%d %m %y", "%d %b %y", "%b %d %y", "%b %y", "%d %b"],
    "mdy": [*_SURE, "%m %d %Y", "%m%d%Y", "%m %d %y", "%d %b %y", "%b %d %y", "%b %d", "%d %b"],
    "ymd": [*_SURE, "%y %m %d", "%y %b %d", "%b %y", "%y %b"],
}
_CLOCKS = ["%H:%M", "%H:%M:%S%.f", "%I:%M%p", "%I:%M:%S%.f%p"]
_CLOCK = r"(?:t|,? +)(\d\d?:\d\d[\d:.]* *(?:[ap]m)?) *(?:z|utc|gmt)?([+-]\d\d(?::?\d\d)?)?$"
# A time of day or a duration: 08:30, 1:15:00, or 2 days 00:00:00 as Python writes it.
_CLOCK_ALONE = r"^(-?\d+ days?,? \+?)?(\d\d|\d+:[0-5]\d):[0-5]\d(\.\d+)?$"
_ISO_DAY = r"^(19|20)\d\d-(0[1-9]|1[0-2])-[0-3]\d$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = rf"(?i)^\d{{4}}|\d{{4}}$|\d\W\d+\W+\d|{_MONTH}\W?\d|\d\W?{_MONTH}"
_QUARTERS = {"q 1": "jan", "q 2": "apr", "q 3": "jul", "q 4": "oct"}
# The leap year that stands in for a missing one.
_NO_YEAR = 1204


def look_like_times(text: pl.Series) -> bool:
    """Whether most of the first cells are spelt as dates, times of day or durations."""
    first = text.drop_nulls().head(100)
    if 2 * first.str.contains(f"{_CLOCK_ALONE}|{_ISO_DAY}").sum() > len(first):
        return True
    if 2 * first.str.contains(_DATE_LIKE).sum() <= len(first):
        return False
    return any(2 * (~np.isnat(times)).sum() > len(first) for times in every_reading(first).values())


def are_dates(numbers: pl.Series) -> bool:
    """Whether numbers are dates that would not sort by value: 2020.10, 01.2020 or 31012020."""
    cells = numbers.drop_nulls()
    if cells.str.contains(r"^(19|20)\d\d\.\d\d?$").all():
        return cells.str.contains(r"\.[1-9]$").any() and cells.str.contains(r"\.1[0-2]$").any()
    year_last = cells.str.contains(r"^(\d\d?\.|[0-3]?\d[0-3]\d)(19|20)\d\d$").all()
    return year_last and (
        "." in cells[0] or bool(np.isnat(every_reading(cells.head(100))["ymd"]).any())
    )


def readings(text: pl.Series, order: str | None) -> dict[str, Array]:
    """The instant at which each cell starts, or NaT, under each order that fits the column best."""
    found = {one: times for one, times in every_reading(text).items() if order in (one, None)}
    least = min(np.isnat(times).sum() for times in found.values())
    found = {one: times for one, times in found.items() if np.isnat(times).sum() == least}
    # 31/01/24 may be in 2031, and Jan-24 a day of no year. Those readings are rare, so they yield
    # to a usual one if only that puts the rows in order, or if every month has the same "day".
    rare = [one for one, times in found.items() if one == "ymd" or lacks_year(times)]
    if any(in_order(times) for one, times in found.items() if one not in rare):
        one_year = text.str.extract(r"(\d+)").drop_nulls().n_unique() == 1
        for one in rare:
            if not in_order(found[one]) or (one_year and lacks_year(found[one])):
                del found[one]
    return found


def lacks_year(times: Array) -> bool:
    """Whether these were read as days of a month, with no year."""
    return bool((times < np.datetime64(str(_NO_YEAR + 1))).any())


def in_order(times: Array) -> bool:
    """Whether the distinct times first appear in ascending order."""
    first = np.unique(times[~np.isnat(times)], return_index=True)[1]
    return bool((np.diff(first) > 0).all())


def every_reading(text: pl.Series) -> dict[str, Array]:
    """Under each order, each cell's instant, in UTC if it has a zone; NaT if it is unreadable."""
    cells = text.drop_nulls().unique()
    lower = cells.str.to_lowercase().str.replace(r"([a-z]{3}\d+):", "${1} ")  # SAS: 01jan24:08:30
    lower = lower.str.replace(r"/\d{4}-\d\d-\d\d$", "")  # A span of days counts by its start.
    words = (
        lower.str.replace(_CLOCK, "")
        .str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "")
        .str.replace(r"(\d)(st|nd|rd|th)", "${1}")
        .str.replace(_MONTH, "${1}")
        .str.extract_all(r"\d+|[^\d\s,./:'-]+")
        .list.join(" ")
        .str.replace_many(_QUARTERS)
    )
    clock, zone = lower.str.extract_groups(_CLOCK).struct.unnest()
    offsets = _since_midnight(clock, zone) if clock.count() else np.timedelta64(0, "us")
    distinct = words.unique()
    sizes = distinct.str.count_matches(" ").to_numpy()
    day, cell = places_among(words, distinct), places_among(text, cells)
    read, found = functools.cache(lambda form: _days(distinct, form).to_numpy()), {}
    for order, forms in FORMATS.items():
        days = np.full(len(distinct), "NaT", "datetime64[D]")
        for form in forms:
            if (fitting := (sizes == form.count(" ")) & np.isnat(days)).any():
                days[fitting] = read(form)[fitting]
        found[order] = np.append(days[day] + offsets, np.datetime64("NaT"))[cell]
    return found


def _days(words: pl.Series, form: str) -> pl.Series:
    """Parse by one format, completed with the first day of the period or the year that it lacks."""
    if " " not in form:  # Spreadsheets drop the first zero of 01022020.
        words = words.str.replace(r"^(\d{7})$", "0${1}").str.extract(r"^(\d{8})$")
    if "%d" not in form:
        words, form = words + " 1", form + (" %u" if "%V" in form else " %d")
    if not set("YyG") & set(form):
        return (words + f" {_NO_YEAR}").str.to_date(form + " %Y", strict=False)
    days = words.str.to_date(form, strict=False)
    if "%y" in form and days.count() > 1:
        # Years 65 to 75 are read as 2065-2069 and 1970-1975. Close such a gap, if it is far wider
        # than the one that closing it leaves.
        years = np.unique(days.dt.year().drop_nulls())
        gaps = np.diff(years, append=years[0] + 100)
        if gaps.max() > 2 * gaps[-1]:
            late = (days.dt.year() > years[gaps.argmax()]).fill_null(False)
            days = days.dt.offset_by("-100y").zip_with(late, days)
    return days.set(~days.dt.year().is_between(1500, 2500).fill_null(False), None)


def _since_midnight(clock: pl.Series, zone: pl.Series) -> Array:
    clock = clock.str.replace_all(" ", "").fill_null("0:00")
    day = (clock.str.starts_with("24:").cast(int) + 1).cast(str)
    stamps = "1970-01-" + day + " " + clock.str.replace("^24:", "0:") + zone.fill_null("+00")
    moments = [pl.first().str.to_datetime(f"%F {form}%#z", strict=False) for form in _CLOCKS]
    instants: Array = stamps.to_frame().select(pl.coalesce(moments)).to_series().to_numpy()
    return instants - np.datetime64(0, "us")
