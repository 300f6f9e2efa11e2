"""Dates, quarters and times of day in their usual spellings. Imported on use: it needs Polars."""

import polars as pl

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = f"(?<name>{'|'.join(_MONTHS)})[a-z]*\\.?"
_YEAR, _SHORT_YEAR = r"(?<year>\d{4})", r"(?<year>\d{4}|\d{2})"
_DAY = r"(?<day>\d{1,2})(?:st|nd|rd|th)?"
_GAP = r"[-/., ]+"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_CLOCK = (
    r"(?:(?:t|,? +)(?<hour>\d{1,2}):(?<minute>\d{2})(?::(?<second>\d{2}(?:\.\d+)?))?"
    r" *(?<half>am|pm)? *(?:z|utc|gmt)?(?:(?<sign>[+-])(?<zone>\d{2}):?(?<past>\d{2})?)?)?"
)
_SPELLINGS = (
    rf"{_YEAR}[-/.](?<month>\d{{1,2}})(?:[-/.]{_DAY})?",
    rf"(?<first>\d{{1,2}})[-/.] ?(?<next>\d{{1,2}})[-/.] ?{_SHORT_YEAR}",
    rf"{_YEAR}[-/: ]?q(?<quarter>[1-4])",
    rf"q(?<quarter>[1-4])[-/ ]?{_YEAR}",
    rf"{_YEAR}[- ]?w(?<week>\d{{1,2}})",
    rf"{_YEAR}m(?<month>\d{{1,2}})",
    rf"(?<month>\d{{1,2}})[-/]{_YEAR}",
    rf"{_DAY}[-/. ]*{_NAME}[-/, ]*{_SHORT_YEAR}",
    rf"{_NAME}{_GAP}(?:{_DAY}{_GAP})?{_YEAR}",
    rf"{_NAME}-(?<year>\d{{2}})",
    rf"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY})?",
    rf"{_YEAR}(?<month>\d{{2}})(?<day>\d{{2}})",
)
_PATTERNS = tuple(f"(?i)^{_WEEKDAY}{spelling}{_CLOCK}$" for spelling in _SPELLINGS)


def look_like_times(text: pl.Series) -> bool:
    """Whether most of the first cells are spelt as dates."""
    first = text.drop_nulls().head(100)
    return bool(2 * sum(first.str.contains(pattern).sum() for pattern in _PATTERNS) > len(first))


def read_times(text: pl.Series, day_first: bool) -> pl.Series:
    """The instant at which each cell starts, in UTC if it has a zone; null if it is unreadable."""
    left = text.drop_nulls().unique()
    cells, instants = [left.clear()], [pl.Series(dtype=pl.Datetime("us"))]
    for pattern in _PATTERNS:
        matches = left.str.contains(pattern)
        if matches.any():
            cells.append(left.filter(matches))
            parts = cells[-1].str.extract_groups(pattern).struct.unnest()
            instants.append(parts.select(_instant(parts.columns, day_first)).to_series())
            left = left.filter(~matches)
    return text.replace_strict(
        pl.concat(cells), pl.concat(instants), default=None, return_dtype=pl.Datetime("us")
    )


def _instant(parts: list[str], day_first: bool) -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return (
            pl.col(name).cast(pl.Int64, strict=False) if name in parts else pl.lit(None, pl.Int64)
        )

    year = part("year")
    # Two-digit years follow POSIX: 69 to 99 are in the 1900s.
    year += pl.when(year < 69).then(2000).when(year < 100).then(1900).otherwise(0)
    month = pl.coalesce(
        part("month"), part("next" if day_first else "first"), 3 * part("quarter") - 2, 1
    )
    if "name" in parts:
        month = pl.col("name").str.to_lowercase().replace_strict(_MONTHS, range(1, 13))
    day = pl.coalesce(part("day"), part("first" if day_first else "next"), 1)
    if "week" in parts:
        date = pl.format("{}-{}-1", year, part("week")).str.to_date("%G-%V-%u", strict=False)
    else:
        date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)

    hour, half = part("hour").fill_null(0), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(int))
    zone = (60 * part("zone") + part("past").fill_null(0)).fill_null(0)
    zone = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    minute, second = part("minute").fill_null(0), pl.col("second").cast(pl.Float64, strict=False)
    seconds = 60 * (60 * hour + minute - zone) + second.fill_null(0)
    since_midnight = pl.duration(microseconds=(1e6 * seconds).round().cast(pl.Int64))
    return pl.when((hour <= 24) & (minute < 60)).then(date.cast(pl.Datetime("us")) + since_midnight)
