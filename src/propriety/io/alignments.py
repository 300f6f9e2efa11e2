"""Alignments as FASTA, A2M, A3M, Stockholm or bare lines, with their weights and mutants."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike, atomic_write, os_errors
from propriety._base.threads import require_memory
from propriety.data.read.encoding import decode
from propriety.models.fields.potts.alignment import Alignment, align, checked_alphabet

# HH-suite writes secondary structure as if it were more sequences.
_ANNOTATIONS = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)")
_MUTANT_COLUMN = re.compile(r"\b(mutant|mutation|variant)s?\b", re.IGNORECASE)
_FORMATS = "The formats are FASTA, A2M, A3M, Stockholm and one bare sequence a line."

Lines = list[tuple[int, str]]
Entries = list[tuple[str, int, list[str]]]  # Each row's name, first line and pieces.


def read_alignment(
    path: PathLike,
    *,
    focus: str | None = None,
    alphabet: str | None = None,
    weights: PathLike | None = None,
) -> Alignment:
    """Read FASTA, A2M, A3M, Stockholm or one bare sequence a line, gzipped or not.

    The format is recognised from the contents. Inserts, in lower case, are left out; ``.`` is a
    gap wherever it does not pad an insert.

    Args:
        path: The file, or ``-`` for standard input.
        focus: A row's name, with or without its ``/start-end``. Only the columns of its upper-case
            residues are kept, and they are numbered as its residues are.
        alphabet: ``protein``, ``rna``, ``dna`` or the letters themselves. By default it is
            recognised from the letters. In RNA and DNA, T and U are the same letter.
        weights: A file with a sequence weight for each row, one a line.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError("read_alignment takes a path. For sequences, use models.Alignment.of.")
    lines = _lines(path)
    try:
        entries, notes = _entries(lines), []
        if len(entries) > 1 and entries[0][0].endswith("_consensus") and entries[0][0] != focus:
            notes.append(f"Left out the first row, {entries.pop(0)[0]}, as HH-suite's consensus.")
        names, starts = [entry[0] for entry in entries], [entry[1] for entry in entries]
        rows = ["".join(entry[2]) for entry in entries]
        if "*" not in (alphabet or "") and all(row.endswith("*") for row in rows):  # Stop signs.
            rows = [row[:-1] for row in rows]
        alignment = align(
            rows, names, focus, None if alphabet is None else checked_alphabet(alphabet), starts
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    alignment = replace(alignment, notes=(*notes, *alignment.notes))
    return alignment if weights is None else alignment.weighted(_read_weights(weights))


def _lines(path: PathLike) -> Lines:
    """A text file's lines that are not blank, stripped and numbered."""
    with os_errors("read", path):
        if path == "-":
            data = sys.stdin.buffer.read()
        else:
            _require_room(os.path.getsize(path), path)
            with open(path, "rb") as file:
                data = file.read()
    if data.startswith(b"\x1f\x8b"):
        data = _unzipped(data, path)
    try:
        text = decode(io.BytesIO(data), None).read().replace("\ufeff", "").rstrip("\0\x1a")
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # MMseqs2 ends each search's hits with a null; the next starts with its query.
        searches = [re.match(r"(?:#.*\n)*\s*>(\S*)", part) for part in text.split("\0")]
        if not all(searches):
            raise InputError(f"{path} is not plain or gzipped text.")
        if len(queries := {search[1]: None for search in searches if search}) > 1:
            raise InputError(f"{path} holds alignments to {listing(queries, 3)}. Give one of them.")
        text = text.replace("\0", "")
    lines = enumerate(text.split("\n"), 1)
    return [(number, kept) for number, line in lines if (kept := line.strip())]


def _require_room(size: int, path: PathLike) -> None:
    require_memory(12.0 * size, f"Reading {path}")


def _unzipped(data: bytes, path: PathLike) -> bytes:
    parts: list[bytes] = []
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while part := file.read(2**26):
                parts.append(part)
                _require_room(sum(map(len, parts)), path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-short gzip file: {error}.") from None
    return b"".join(parts)


def _entries(lines: Lines) -> Entries:
    if lines and re.match(r"#\s*STOCKHOLM", lines[0][1]):
        return _stockholm(lines)
    lines = [(number, line) for number, line in lines if line[0] not in "#;"]
    if any(line[0] == ">" for _, line in lines):
        return _fasta(lines)
    for number, line in lines:
        if len(line.split()) > 1:
            raise InputError(f"Line {number:,} is not a sequence: {line!r:.60}. {_FORMATS}")
    return [(str(row), number, [line]) for row, (number, line) in enumerate(lines, 1)]


def _fasta(lines: Lines) -> Entries:
    entries: Entries = []
    for number, line in lines:
        if line[0] == ">":
            entries.append(((line[1:].split() or [str(len(entries) + 1)])[0], number, []))
        elif entries:
            entries[-1][2].extend(line.split())
        else:
            raise InputError(f"Line {number:,} comes before the first >name: {line!r:.60}.")
    return [entry for entry in entries if not _ANNOTATIONS.fullmatch(entry[0])]


def _stockholm(lines: Lines) -> Entries:
    rows: dict[str, tuple[int, list[str]]] = {}
    for number, line in lines:
        if line == "//":
            if number < lines[-1][0]:
                raise InputError(f"More follows the // on line {number:,}. Give one alignment.")
            return [(name, *row) for name, row in rows.items()]
        if line[0] != "#":
            name, *pieces = line.split()
            if len(pieces) != 1:
                raise InputError(f"Line {number:,} is not a name and a sequence: {line!r:.60}.")
            rows.setdefault(name, (number, []))[1].extend(pieces)
    raise InputError("A Stockholm alignment ends with //, and this does not: it may be cut short.")


def _read_weights(path: PathLike) -> list[float]:
    weights = []
    for number, line in _lines(path):
        try:
            weights.append(float(line))
        except ValueError:
            raise InputError(
                f"{path} must hold one weight a line, but line {number:,} is {line!r:.60}."
            ) from None
    return weights


def read_mutants(path: PathLike, **reading: Any) -> list[str]:
    """Mutants such as ``G126A,M1L``: one a line, or a column of a table.

    The column is the first called ``mutant``, ``mutation`` or ``variant``; with
    ``header=False``, it is the first of all.

    Args:
        path: The file.
        **reading: The options of ``read_table``. With any of them, the file is read as a table.
    """
    if not reading and not os.fspath(path).lower().endswith((".xlsx", ".xls", ".ods", ".parquet")):
        lines = [line.strip('"') for _, line in _lines(path) if line[0] != "#"]
        if lines and _MUTANT_COLUMN.fullmatch(lines[0]):  # One column, so commas split no cells.
            del lines[0]
        if not any(map(_MUTANT_COLUMN.search, lines[:50])):  # A title may precede the header.
            return _some(lines, path)
    from propriety.data.read.tables import read_table

    table = read_table(path, **reading)
    usual = "mutant" if reading.get("header", True) else "x0"
    name = next(filter(_MUTANT_COLUMN.fullmatch, table.names), usual)
    return _some([str(mutant) for mutant in table[name][~table.missing(name)]], path)


def _some(mutants: list[str], path: PathLike) -> list[str]:
    if not mutants:
        raise InputError(f"{path} lists no mutants.")
    return mutants


def write_weights(weights: Iterable[float], path: PathLike) -> None:
    """Write sequence weights, one a line, as ``read_alignment(weights=)`` reads them."""
    with atomic_write(path) as file:
        file.write("".join(f"{float(weight)!r}\n" for weight in np.asarray(weights)).encode())


def write_fasta(sequences: Iterable[str] | Mapping[str, str], path: PathLike) -> None:
    """Write sequences as FASTA. Those without names are called 1, 2, ..."""
    named = sequences.items() if isinstance(sequences, Mapping) else enumerate(sequences, 1)
    with atomic_write(path) as file:
        file.write("".join(f">{name}\n{row}\n" for name, row in named).encode())
