"""Clustal, PHYLIP and Nexus alignments, which Biopython parses."""

import io
import re

from propriety._base.errors import InputError, require

# What each format starts with, and Biopython's parsers for its dialects.
_FORMATS = {
    "Clustal": (r"(?:CLUSTAL|MUSCLE|PROBCONS|MSAPROBS|Kalign|Biopython)[ (WXO]", ["clustal"]),
    "Nexus": (r"(?i:#NEXUS)", ["nexus"]),
    "PHYLIP": (r"\d+[ \t]+\d+[ \t]*\n", ["phylip-relaxed", "phylip", "phylip-sequential"]),
}


def phylogenetic_format(text: str) -> str | None:
    """The name of the format, if the text starts as one of these does."""
    return next((x for x, (start, _) in _FORMATS.items() if re.match(r"\s*" + start, text)), None)


def read_phylogenetic(text: str, kind: str) -> tuple[list[str], list[str]]:
    """The rows' names and sequences.

    PHYLIP does not say which dialect it is in. Those readings count that give the numbers of rows
    and columns on its first line, and they must agree.
    """
    parser = require("Bio.AlignIO", "alignments", f"Reading {kind}")
    text, failures = text.lstrip(), list[str]()
    readings: dict[tuple[str, ...], list[str]] = {}
    for dialect in _FORMATS[kind][1]:
        try:
            records = parser.read(io.StringIO(text), dialect)
        except Exception as error:  # Its parsers fail with many types, assertions among them.
            failures.append(f"{str(error).rstrip('.') or 'it may be cut short':.200}")
            continue
        rows = tuple(str(record.seq) for record in records)
        if kind == "PHYLIP" and [len(rows), len(rows[0])] != [*map(int, text.split(None, 2)[:2])]:
            failures.append("its rows are not of the number and length that its first line gives")
        else:
            readings.setdefault(rows, [record.id for record in records])
    if not readings:
        raise InputError(f"This starts as a {kind} alignment, but cannot be read: {failures[0]}.")
    if len(readings) > 1:
        raise InputError("This PHYLIP file could be interleaved or sequential. Save it as FASTA.")
    ((rows, names),) = readings.items()
    return names, list(rows)
