"""The benchmarks' figures as tables."""

import math

from targets import TARGETS, Target

from propriety._base.result import show

TITLE = "Each job beside its fastest alternative. A ratio above 1 means that propriety is faster."
TENFOLD = "propriety, ten times the size"
MOST_TIME, MOST_MEMORY = 13, 10  # What ten times the size may multiply them by.


def rounded(value):
    return float(f"{value:.3g}")


def is_wrong(found):
    return found.get("failed") or any(peer["agrees"] is False for peer in found["peers"])


def contenders(found):
    """A row for each contender in one job."""
    timed = filter(None, [found["ours"], found.get("tenfold"), *found["peers"]])
    rows = [
        {
            "contender": one["contender"],
            "seconds": rounded(one["seconds"]),
            "times ours": rounded(one["seconds"] / found["ours"]["seconds"]),
            "peak MB": round(one["peak_bytes"] / 1e6),
            "agrees": one.get("agrees"),
        }
        for one in timed
    ]
    return rows + [{"contender": f"{x} (not run: {why})"} for x, why in found["not_run"].items()]


def verdict(found):
    """One job beside the fastest of the peers that give an answer, or else of the others."""
    ours, target = found["ours"] or {}, TARGETS.get(found["job"], Target())
    rivals = [peer for peer in found["peers"] if peer["agrees"] is not None] or found["peers"]
    rival = min(rivals, key=lambda peer: peer["seconds"], default={})
    seconds, peak = ours.get("seconds", math.nan), ours.get("peak_bytes", math.nan)
    theirs = rival.get("seconds", math.nan)
    answers = [peer["agrees"] for peer in rivals if peer["agrees"] is not None]
    row = {
        "job": found["job"],
        "seconds": rounded(seconds),
        "fastest alternative": rival.get("contender"),
        "its seconds": rounded(theirs),
        "ratio": rounded(theirs / seconds),
        "target": str(target) or None,
        "met": target.met(theirs / seconds, seconds, peak),
        "agrees": all(answers) if answers else None,
        "not run": list(found["not_run"]) or None,
    }
    if more := found.get("tenfold"):
        time, memory = more["seconds"] / seconds, more["peak_bytes"] / peak
        row |= {"tenfold time": rounded(time), "tenfold memory": rounded(memory)}
        row["scales"] = time <= MOST_TIME and memory <= MOST_MEMORY
    return row


def summary(every):
    """A row for each job, the worst ratio first, without the columns that nothing fills."""
    rows = sorted(map(verdict, every), key=lambda row: (math.isnan(row["ratio"]), row["ratio"]))
    keys = dict.fromkeys(key for row in rows for key in row)
    filled = [key for key in keys if any(show(row.get(key)) != "-" for row in rows)]
    return [{key: row.get(key) for key in filled} for row in rows]


def markdown(every):
    rows = summary(every)
    numeric = [any(isinstance(row[key], float) for row in rows) for key in rows[0]]
    lines = [rows[0], ["--:" if one else "---" for one in numeric]]
    lines += [map(show, row.values()) for row in rows]
    return "\n".join([TITLE, "", *(f"| {' | '.join(line)} |" for line in lines)])
