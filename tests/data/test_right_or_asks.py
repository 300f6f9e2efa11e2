"""A table respelt in ordinary ways gives the clean values or our own error, never other values.

Run this file to print the rates over more tables.
"""

import collections
import csv
import datetime
import io
import sys
import tempfile
from pathlib import Path

import numpy as np

import propriety as pr

IDS = [
    lambda k: f"unit {k}",
    lambda k: f"{1 + k % 2}.{[1, 10, 100, 2, 20, 200][k // 2]}",
    lambda k: "0" * (k % 3) + str(1 + k // 3),
    lambda k: str(10**18 + 20 * k),
    lambda k: ["AA", "Aa", "aa"][k % 3] + "x" * (k // 3),
    lambda k: f"{k // 2 + 1}e{k % 2}",
]
# Each format, and whether it is plain which number is the day, the month and the year.
DATES = {"%Y-%m-%d": True, "%d %b %Y": True, "%B %d, %Y": True, "%Y/%m/%d 09:30": True}
DATES |= dict.fromkeys(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d"], False)
DATES |= dict.fromkeys(["%d-%b-%y", "%d%m%Y"], False)
UNUSED = [
    lambda rng, i: f"{rng.integers(0, 4)},{rng.integers(4, 9)}",
    lambda rng, i: f"{1 + i % 12:02}.2020",
    lambda rng, i: f"{rng.integers(0, 3)}.{rng.integers(1, 12)}",
    lambda rng, i: rng.choice(['6" wide', "a, b; c", "two\nlines", "", "Total", "#1"]),
    lambda rng, i: f"${rng.integers(1, 90)},000",
    lambda rng, i: rng.choice(["N", "T", "NA", "yes"]),
    lambda rng, i: str(2020 + i // 7),
]
TOTALS = ["Total", "Summe", "All regions", "合計", ""]


def respelt(rng):
    """A file's bytes, the values that it holds, and whether it can be read in only one way."""

    def pick(options):
        return list(options)[rng.integers(len(options))]

    n = pick([6, 12, 42, 120])
    first = datetime.date(2005, 1, 1) + datetime.timedelta(int(rng.integers(7000)))
    step, ids, form = pick([1, 7, 30]), pick(IDS), pick(DATES)
    clean = {
        "id": [ids(k) for k in rng.integers(0, 12, n)],
        "day": [first + datetime.timedelta(step * i) for i in range(n)],
        "count": rng.poisson(pick([2, 30]), n),
        "size": rng.integers(pick([1, 20]), 400, n) * 50,
        "dose": rng.integers(pick([1, 8]), 80, n) / 8,
        "p": rng.integers(1, 99, n) / 100,
    }
    delimiter, mark = pick([",.", ",.", ",,", ";,", ";,", ";.", "\t.", "\t,"])
    grouping, fixed, percent = (rng.random(3) < 0.3).tolist()
    marks = str.maketrans(".,", ",." if mark == "," else ".,")

    def numbers(count, size, dose, p):
        p = f"{100 * p:.0f}%" if percent else f"{p:.2f}"
        cells = str(count), format(size, "," * grouping), format(dose, ".3f" if fixed else ""), p
        return [cell.translate(marks) for cell in cells]

    unused = [pick(UNUSED) for _ in range(pick([0, 1, 2]))]
    values = list(zip(*(clean[name] for name in ("count", "size", "dose", "p")), strict=True))
    rows = [
        [id, day.strftime(form), *numbers(*row), *(cell(rng, i) for cell in unused)]
        for i, (id, day, row) in enumerate(zip(clean["id"], clean["day"], values, strict=True))
    ]

    def total(start, stop):
        sums = [sum(column) for column in zip(*values[start:stop], strict=True)]
        return [pick(TOTALS), "", *numbers(*sums)[:3], "", *[""] * len(unused)]

    layout = pick(["plain"] * 4 + ["last", "first", "middle", "subtotals", "both"])
    if layout in ("subtotals", "both"):
        for stop in range(n, 0, -(n // 3)):
            rows.insert(stop, total(stop - n // 3, stop))
    if layout not in ("plain", "subtotals"):
        rows.insert({"first": 0, "middle": n // 2}.get(layout, len(rows)), total(0, n))
    extra = len(rows) - n
    header = [*clean, *(f"other {j}" for j in range(len(unused)))]
    if rng.random() < 0.15:
        rows, extra = (
            [["", "", "cases", "people", "mg", "chance", *[""] * len(unused)], *rows],
            extra + 1,
        )
    rows = [header, *rows]
    if rng.random() < 0.2:
        rows = [[str(i - 1) if i else "", *row] for i, row in enumerate(rows)]
    rows = [["Survey, 2024"], []] * (rng.random() < 0.3) + rows
    rows += [["Source: own records"]] * (rng.random() < 0.2)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=pick(["\n", "\r\n"])).writerows(rows)
    # In 1,250 or 1.250 the mark is in doubt unless the column has a cell that shows it.
    shown = (clean["dose"] < 1).any() or (not fixed and (clean["dose"] % 0.25 == 0).any())
    plain = DATES[form] and shown and not grouping
    return text.getvalue().encode(pick(["utf-8", "utf-8-sig", "utf-16"])), clean, extra, plain


def outcome(seed, path):
    """Whether the file is plain, and "right" or "asks"; any other reading fails."""
    content, clean, extra, plain = respelt(np.random.default_rng(seed))
    path.write_bytes(content)
    answer = "right"
    for name, expected in clean.items():
        try:
            table = pr.read_table(path) if name == "id" else table  # noqa: F821
            assert (len(table), sum(table.left_out.values())) == (len(expected), extra), seed
            if name == "id":
                codes, labels = table.labels(name)
                found = [labels[code] for code in codes]
            elif name == "day":
                found = table.times(name)
                if found.dtype.kind != "M":  # Numbers serve, if they sort as the days do.
                    assert (np.diff(found) > 0).all(), seed
                    continue
                found = found.astype("datetime64[D]").tolist()
            else:
                found = table.numbers(name).tolist()
            assert found == list(expected), (seed, name)
        except pr.InputError as error:
            message = str(error)
            assert any(f"--{x}" in message for x in ("decimal", "dates", "totals")), (seed, message)
            answer = "asks"
            if name == "id":
                break
    return "plain" if plain else "doubtful", answer


def test_a_respelt_table_is_read_right_or_asked_about(tmp_path):
    counts = collections.Counter(outcome(seed, tmp_path / "table.csv") for seed in range(100))
    assert counts["plain", "right"] > 10
    assert counts["plain", "asks"] <= 1
    assert counts["doubtful", "right"] > counts["doubtful", "asks"] > 0


def mistaken_for_totals(seed, path):
    """What becomes of a small table of counts, probabilities or a design, with no total in it."""
    rng = np.random.default_rng(seed)
    n = rng.choice([4, 6, 10, 30, 100])
    kinds = [
        rng.integers(0, 2, n),
        rng.poisson(2, n),
        rng.geometric(0.5, n),
        rng.lognormal(4, 1.5, n).astype(int),
        rng.random(n).round(2),
        np.arange(1, n + 1),
        np.resize([10, 20, 30], n),
        np.sort(rng.poisson(500 * 0.5 ** np.arange(n)))[::-1],
    ]
    columns = [kinds[j] for j in rng.choice(len(kinds), rng.integers(1, 5), replace=False)]
    rows = ["abcd"[: len(columns)], *zip(*columns, strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    try:
        return "kept" if len(pr.read_table(path)) == n else "left out"
    except pr.InputError:
        return "asks"


def test_data_are_seldom_taken_for_totals(tmp_path):
    counts = collections.Counter(mistaken_for_totals(k, tmp_path / "t.csv") for k in range(150))
    assert counts["left out"] == 0
    assert counts["asks"] <= 3


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for trial in (outcome, mistaken_for_totals):
            results = (trial(k, Path(folder, "t.csv")) for k in range(int(sys.argv[1])))
            print(trial.__name__, dict(collections.Counter(results)))
