"""Files of aligned sequences, with their weights and mutants."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike, atomic_write
from propriety._base.limits import require_memory
from propriety.data.read.encoding import decode
from propriety.data.read.formats import first_bytes, format_of, open_bytes, refuse_format
from propriety.data.table import Table
from propriety.io.phylogenetic import phylogenetic_format, read_phylogenetic
from propriety.models.fields.potts.alignment import Alignment, align, checked_alphabet, find_row
from propriety.models.fields.potts.scans import MUTANT_COLUMN, mutants_in

# HH-suite writes secondary structure as if it were more sequences.
_ANNOTATIONS = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)")
_QUERY = re.compile(r"(?:#.*\n)*\s*>(\S*)")
_FORMATS = (
    "The formats are FASTA, A2M, A3M, Stockholm, Clustal, PHYLIP, Nexus and one bare sequence a "
    "line."
)

Lines = list[tuple[int, str]]
Entries = list[tuple[str, int, list[str]]]  # Each row's name, first line and pieces.


def read_alignment(
    path: PathLike,
    *,
    focus: str | None = None,
    alphabet: str | None = None,
    weights: PathLike | None = None,
) -> Alignment:
    """Read FASTA, A2M, A3M, Stockholm, Clustal, PHYLIP, Nexus or one bare sequence a line.

    The format and any compression are recognised from the contents. In the first four, inserts are
    in lower case and are left out; ``.`` is a gap wherever it does not pad an insert.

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
    states = None if alphabet is None else checked_alphabet(alphabet)
    text, notes = read_text(path, "an alignment"), list[str]()
    try:
        if kind := phylogenetic_format(text):
            names, rows = read_phylogenetic(text, kind)
            starts = None
            if not any(map(str.islower, states or "")):  # These formats mark no inserts by case.
                rows = [row.upper() for row in rows]
        else:
            entries = _entries(_lines(_one_query(text, focus, notes)))
            first = entries[0][0] if len(entries) > 1 else ""
            if first.endswith("_consensus") and first != focus:
                notes.append(f"Left out the first row, {first}, as HH-suite's consensus.")
                del entries[0]
            names, starts = [entry[0] for entry in entries], [entry[1] for entry in entries]
            rows = ["".join(entry[2]) for entry in entries]
        if "*" not in (states or "") and all(row.endswith("*") for row in rows):  # Stop signs.
            rows = [row[:-1] for row in rows]
        alignment = align(rows, names, focus, states, starts)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    alignment = replace(alignment, notes=(*notes, *alignment.notes))
    return alignment if weights is None else alignment.weighted(_read_weights(weights))


def read_text(path: PathLike, wanted: str) -> str:
    """A whole text file, compressed or not. An error says that it is not what is ``wanted``."""
    parts: list[str] = []
    binary = InputError(f"{path} is not plain text, as {wanted} is. Save it as UTF-8.")
    with open_bytes(path) as file:
        refuse_format(first_bytes(file), wanted, os.fspath(path))
        try:
            with decode(file, None) as stream:
                while part := stream.read(2**26):  # A compressed file does not show its size.
                    parts.append(part)
                    require_memory(12.0 * sum(map(len, parts)), f"Reading {path}")
        except UnicodeError:
            raise binary from None
    text = "".join(parts).replace("\ufeff", "").replace("\xa0", " ").rstrip("\0\x1a")
    if "\0" in text and not all(map(_QUERY.match, text.split("\0"))):
        raise binary
    return text


def _lines(text: str) -> Lines:
    """The lines that are not blank, stripped and numbered."""
    lines = enumerate(text.split("\n"), 1)
    return [(number, kept) for number, line in lines if (kept := line.strip())]


def _one_query(text: str, focus: str | None, notes: list[str]) -> str:
    """The searches for one query. MMseqs2 ends each with a null, and starts it with its query."""
    searches = text.split("\0")
    queries = [found[1] for search in searches if (found := _QUERY.match(search))]
    distinct = list(dict.fromkeys(queries))
    if len(distinct) < 2:
        return "".join(searches)
    try:
        chosen = distinct[find_row(str(focus), distinct)] if focus is not None else None
    except InputError:
        chosen = None
    if chosen is None:
        raise InputError(
            f"This holds alignments to {listing(distinct, 3)}. Choose one of those queries with "
            "--focus NAME (focus= in Python)."
        )
    distinct.remove(chosen)
    notes.append(f"Read the alignment to {chosen}, and left out any to {listing(distinct, 3)}.")
    # The others stay as blank lines, so that messages give the file's own line numbers.
    both = zip(searches, queries, strict=True)
    return "".join(x if query == chosen else "\n" * x.count("\n") for x, query in both)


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
    rows: dict[str, tuple[list[int], list[str]]] = {}
    for number, line in lines:
        if line == "//":
            if number < lines[-1][0]:
                raise InputError(f"More follows the // on line {number:,}. Give one alignment.")
            _require_distinct_names(rows)
            return [(name, numbers[0], pieces) for name, (numbers, pieces) in rows.items()]
        if line[0] != "#":
            name, *pieces = line.split()
            if len(pieces) != 1:
                raise InputError(f"Line {number:,} is not a name and a sequence: {line!r:.60}.")
            numbers, own = rows.setdefault(name, ([], []))
            numbers.append(number)
            own += pieces
    raise InputError("A Stockholm alignment ends with //, and this does not: it may be cut short.")


def _require_distinct_names(rows: Mapping[str, tuple[list[int], list[str]]]) -> None:
    """Stockholm joins the lines of one name, so each block must list a name just once."""
    blocks = Counter(len(numbers) for numbers, _ in rows.values())
    usual = min(blocks, key=lambda count: (-blocks[count], count), default=0)
    firsts = [numbers[0] for numbers, _ in rows.values() if len(numbers) == usual]
    for name, (numbers, _) in rows.items():
        if len(numbers) > usual or (len(numbers) > 1 and numbers[1] < firsts[-1]):
            raise InputError(
                f"The name {name:.60} is repeated, on lines {listing(numbers, 4)}, and Stockholm "
                "would join those into one row. Give each sequence a name of its own."
            )


def _read_weights(path: PathLike) -> list[float]:
    weights = []
    for number, line in _lines(read_text(path, "a list of weights")):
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
    return mutants_in(read_scan(path, **reading))[0]


def read_scan(path: PathLike, **reading: Any) -> Table:
    """As ``read_mutants``, but with the file's other columns, for ``mutation_effects(scan=)``."""
    if not reading and not is_binary(path):
        text = read_text(path, "a list of mutants")
        lines = [line.strip('"') for _, line in _lines(text) if line[0] != "#"]
        if lines and MUTANT_COLUMN.fullmatch(lines[0]):  # One column, so commas split no cells.
            del lines[0]
        if not any(map(MUTANT_COLUMN.search, lines[:50])):  # A title may precede the header.
            return Table({"mutant": np.array(lines, object)}, source=os.fspath(path))
    from propriety.data.read.tables import read_table

    return read_table(path, **reading)


def is_binary(path: PathLike) -> bool:
    """Whether a file is in a format other than text, such as Parquet."""
    if not os.path.isfile(path):  # A pipe can be read only once.
        return False
    with open_bytes(path) as file:
        return format_of(first_bytes(file)) is not None


def write_weights(weights: Iterable[float], path: PathLike) -> None:
    """Write sequence weights, one a line, as ``read_alignment(weights=)`` reads them."""
    with atomic_write(path) as file:
        file.write("".join(f"{float(weight)!r}\n" for weight in np.asarray(weights)).encode())


def write_fasta(sequences: Iterable[str] | Mapping[str, str], path: PathLike) -> None:
    """Write sequences as FASTA. Those without names are called 1, 2, ..."""
    named = sequences.items() if isinstance(sequences, Mapping) else enumerate(sequences, 1)
    with atomic_write(path) as file:
        file.write("".join(f">{name}\n{row}\n" for name, row in named).encode())
