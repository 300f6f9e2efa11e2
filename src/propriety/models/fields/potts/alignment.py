"""Aligned sequences: which columns are sites, how they are numbered, and what the states are."""

from __future__ import annotations

import difflib
import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, plural, require
from propriety._base.partitions import OnWorkers, Partitions
from propriety._base.threads import chunks
from propriety._base.types import Array, Floats, Ints
from propriety.data.table import Table
from propriety.models.fields.potts.layout import SIDE
from propriety.rules.inputs import numbers

ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "rna": "-ACGU", "dna": "-ACGT"}
GAP = "-"
_OTHER_GAPS = ".~_"
_RANGE = re.compile(r"/(\d{1,9})-(\d{1,9})$")


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """Sequences of one length, cut down to the columns that a model uses.

    Attributes:
        letters: (rows, sites) ASCII codes. Some may be outside the alphabet.
        names: The rows' names.
        alphabet: The states, in order.
        positions: The number of each site: the focus row's residue, or else 1, 2, ...
        focus: The index of the focus row, if there is one.
        weights: Sequence weights to use as they are, in place of those from identity.
        notes: What the user should know of how the rows were read.
    """

    letters: Array
    names: tuple[str, ...]
    alphabet: str
    positions: Ints
    focus: int | None = None
    weights: Floats | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Any, *, focus: str | None = None, alphabet: str | None = None) -> Alignment:
        """An alignment of sequences in memory, read by the rules of ``pr.read_alignment``.

        Args:
            data: Strings; a mapping from names to strings; a data frame with one column of
                strings; or an array or frame with a letter or digit for each row and site.
            focus: The name of the focus row. Rows without names are called 1, 2, ...
            alphabet: ``protein``, ``rna``, ``dna`` or the letters themselves.

        Examples:
            >>> import propriety as pr
            >>> pr.models.Alignment.of(["ACGU", "AC.U", "GCGU"])
            <Alignment of 3 rows and 4 sites over -ACGU>
        """
        if isinstance(data, Alignment):
            if focus is None and alphabet is None:
                return data
            raise InputError("Give the focus and alphabet where the alignment is first read.")
        rows = sequences_in(data)
        names = [str(name) for name in data] if isinstance(data, Mapping) else numbered(rows)
        return align(rows, names, focus, None if alphabet is None else checked_alphabet(alphabet))

    def __len__(self) -> int:
        return len(self.letters)

    def __repr__(self) -> str:
        size = f"{plural(len(self), 'row')} and {plural(len(self.positions), 'site')}"
        return f"<Alignment of {size} over {self.alphabet}>"

    @property
    def sequences(self) -> list[str]:
        """The rows as strings, a letter a site."""
        return [row.tobytes().decode() for row in self.letters]

    def codes(self, states: str) -> Array:
        """(rows, sites): each letter's index in ``states``, or ``len(states)`` if it has none."""
        table = np.full(256, len(states), np.uint8)
        table[list(states.encode())] = range(len(states))
        return np.asarray(table[self.letters])

    def reference(self, states: str) -> str:
        """The focus row, or without one the commonest of these states at each site."""
        if self.focus is not None:
            return str(self.letters[self.focus].tobytes().decode())
        counts = [np.bincount(x, minlength=len(states) + 1)[:-1] for x in self.codes(states).T]
        return consensus(np.array(counts), states)

    def unknown(self) -> Array:
        """(rows, sites): whether each letter is outside the alphabet."""
        return ~_among(self.letters, self.alphabet)

    def weighted(self, weights: ArrayLike) -> Alignment:
        """This alignment with a sequence weight for each row. Their sum is the effective size."""
        values = numbers(weights, "weights")
        if values.shape != (len(self),):
            raise InputError(
                f"There must be a weight for each of {plural(len(self), 'row')}, in order, but "
                f"there are {values.size:,}."
            )
        if len(bad := np.flatnonzero(~((values >= 0) & (values <= 1e12)))):
            raise InputError(
                f"A weight must be a number from 0 to 1e12, but that of row {bad[0] + 1} is "
                f"{values[bad[0]]}."
            )
        return replace(self, weights=values)

    def on_workers(self, pieces: int | None = None) -> Partitions[Any]:
        """This alignment, to be fitted by the current Dask client: by default, a piece a worker."""
        if pieces is None:
            client = require("distributed", "dask", "Fitting on workers").get_client()
            pieces = max(1, len(client.nthreads()))
        if pieces < 1:
            raise InputError(f"There must be at least one piece, not {pieces}.")
        return Spread(self, pieces)


class Spread(OnWorkers[Any]):
    """An alignment that is held whole here, and is to be worked on in pieces."""

    def __init__(self, whole: Alignment, pieces: int) -> None:
        super().__init__(whole.letters[part] for part in even_parts(len(whole), pieces))
        self.whole = whole


def even_parts(length: int, count: int) -> list[slice]:
    """At most ``count`` slices of nearly one size."""
    return chunks(length, -(-length // count))


def sequences_in(data: Any) -> list[str]:
    """The rows of any form of alignment that ``Alignment.of`` takes."""
    if isinstance(data, Alignment):
        return data.sequences
    if isinstance(data, str | bytes) or not hasattr(data, "__len__"):
        raise InputError(
            f"An alignment is a list of sequences, not {data!r:.60}. To read a file, use "
            "read_alignment(path)."
        )
    if isinstance(data, Table):
        data = np.column_stack([np.asarray(data[name], object) for name in data])
        if data.shape[1] > 1:  # A table holds digits as floats.
            data = [[int(x) if x in range(10) else x for x in row] for row in data.tolist()]
    elif hasattr(data, "columns"):
        data = np.asarray(data, object)
    elif isinstance(data, np.ndarray) and data.dtype.kind == "S":
        data = np.char.decode(data, "latin-1")
    rows = []
    for index, row in enumerate(data.values() if isinstance(data, Mapping) else data):
        if not isinstance(row, str):
            cells = row.tolist() if isinstance(row, np.ndarray) else row
            whole = isinstance(cells, list | tuple) and all(isinstance(x, str | int) for x in cells)
            row = "".join(x if isinstance(x, str) else str(+x) for x in cells) if whole else ""
            if not row or not (len(row) == len(cells) or [row] == list(cells)):
                raise InputError(
                    "A sequence is a string, or has one letter or digit for each site, but row "
                    f"{index + 1} is {cells!r:.60}."
                )
        rows.append(row)
    return rows


def numbered(rows: Sequence[str]) -> list[str]:
    """The names of rows that have none."""
    return [str(row) for row in range(1, len(rows) + 1)]


def align(
    rows: Sequence[str],
    names: Sequence[str],
    focus: str | None,
    states: str | None,
    lines: Sequence[int] | None = None,
) -> Alignment:
    """Check the rows, and choose their sites and alphabet. ``lines`` is where each row starts."""
    if not any(rows):
        raise InputError("There are no sequences.")
    literal = states or ""

    def where(row: int) -> str:
        line = "" if lines is None else f" on line {lines[row]:,}"
        return (
            f"row {row + 1:,}{'' if names[row] == str(row + 1) else f' ({names[row]:.60})'}{line}"
        )

    _check_characters(rows, literal, where)
    small = "".join(c for c in string.ascii_lowercase if c not in literal)
    if not any(re.search("[A-Z]", row) for row in rows):  # Then lower case marks nothing.
        rows = [row.translate(str.maketrans(small, small.upper())) for row in rows]
    chosen = None if focus is None else find_row(str(focus), names)
    letters, places, notes = _match_columns(rows, small, literal, chosen or 0, where)

    gaps = "".join(c for c in _OTHER_GAPS if c not in literal)
    if chosen is None:
        positions = np.arange(1, letters.shape[1] + 1)
    else:
        own = np.frombuffer(rows[chosen].encode(), np.uint8)
        residue = ~_among(own, gaps + GAP)
        kept = (residue & ~_among(own, small))[places]
        span = _RANGE.search(names[chosen])
        # Nucleotides from the reverse strand run backwards; they are numbered from 1.
        first = int(span[1]) if span and int(span[1]) <= int(span[2]) else 1
        letters, positions = letters[:, kept], (first - 1 + np.cumsum(residue))[places][kept]
    if not letters.size:
        raise InputError("No sites are left once inserts and the focus row's gaps are left out.")
    letters = _translated(letters, small + gaps, small.upper() + GAP * len(gaps))
    counts = sum(np.bincount(letters[p].ravel(), minlength=256) for p in chunks(len(rows), 4096))
    states = _settled_alphabet(states, np.asarray(counts))
    letters = _translated(letters, *synonyms(states))
    return Alignment(letters, tuple(names), states, positions, chosen, None, notes)


def synonyms(states: str) -> tuple[str, str]:
    """Other letters that stand for states, and those states: T and U are one nucleotide."""
    return {"ACGU": ("T", "U"), "ACGT": ("U", "T")}.get(states.replace(GAP, ""), ("", ""))


def consensus(shares: Floats, states: str) -> str:
    """The commonest letter of each site, gaps aside, from its (sites, states) frequencies."""
    residues = np.where([state == GAP for state in states], -np.inf, shares)
    return "".join(states[best] for best in residues.argmax(axis=1))


def _among(letters: Array, characters: str) -> Array:
    table = np.zeros(256, bool)
    table[list(characters.encode())] = True
    return np.asarray(table[letters])


def _translated(letters: Array, old: str, new: str) -> Array:
    changed = letters.tobytes().translate(bytes.maketrans(old.encode(), new.encode()))
    return np.frombuffer(changed, np.uint8).reshape(letters.shape)


def _check_characters(rows: Sequence[str], literal: str, where: Any) -> None:
    """Digits are states only in an alignment that has no letters."""
    digits = "" if literal or any(re.search("[A-Za-z]", row) for row in rows) else "0-9"
    foreign = re.compile(f"[^A-Za-z{digits}{re.escape(literal + GAP + _OTHER_GAPS + '*?')}]")
    for index, row in enumerate(rows):
        if found := foreign.search(row):
            raise InputError(
                f"A sequence is made of letters and gaps, but {where(index)} has {found[0]!r} at "
                f"place {found.start() + 1:,}. If that is a state, list it with --alphabet."
            )


def _match_columns(
    rows: Sequence[str], small: str, literal: str, chosen: int, where: Any
) -> tuple[Array, Ints, tuple[str, ...]]:
    """The rows without their inserts, and the place of each column left in the chosen row."""
    whole = [row.encode() for row in rows]
    inserts = small + "." * ("." not in literal)
    has_small = any(row.translate(None, small.encode()) != row for row in whole)
    if has_small or any(GAP in row for row in rows):
        matches = [row.translate(None, inserts.encode()) for row in whole]
        if len(set(map(len, matches))) == 1 and (has_small or _dots_line_up(whole)):  # A2M, A3M
            own = np.frombuffer(whole[chosen], np.uint8)
            return _stacked(matches), np.flatnonzero(~_among(own, inserts)), ()
    if len(set(map(len, whole))) > 1:
        lengths = [len(row) for row in (matches if has_small else whole)]
        usual = Counter(lengths).most_common(1)[0][0]
        odd = [index for index, length in enumerate(lengths) if length != usual]
        raise InputError(
            f"The rows of an alignment must be of one length{' without inserts' * has_small}, but "
            f"{where(odd[0])} has {plural(lengths[odd[0]], 'column')} and "
            f"{where(lengths.index(usual))} has {usual:,}; {len(odd):,} of {len(rows):,} differ. "
            "Align the sequences first, or check that the file is whole."
        )
    letters = _stacked(whole)
    lower = _among(letters, small).any(axis=0)
    mixed = lower & _among(letters, string.ascii_uppercase).any(axis=0)
    places = np.flatnonzero(mixed | ~lower)
    note = f"Lower case was read as upper case in {plural(mixed.sum(), 'column')} holding both."
    return letters[:, places], places, (note,) if mixed.any() else ()


def _dots_line_up(rows: Sequence[bytes]) -> bool:
    if len(set(map(len, rows))) > 1:
        return False
    dots = _stacked(rows) == ord(".")
    return bool((dots == dots[0]).all())


def _stacked(rows: Sequence[bytes]) -> Array:
    return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)


def find_row(focus: str, names: Sequence[str]) -> int:
    """The first row of this name; else of this name before its range; else the one so starting.

    Failing those, it may be one part of a name such as ``sp|P0ABQ4|DYR_ECOLI``.
    """
    short = [_RANGE.sub("", name) for name in names]
    for forms in (names, short):
        if focus in forms:
            return forms.index(focus)
    found = [index for index, name in enumerate(names) if name.startswith(focus)]
    found = found or [index for index, name in enumerate(short) if focus in name.split("|")]
    if len(found) == 1:
        return found[0]
    if found:
        some = listing((names[index] for index in found), 3)
        raise InputError(f"The focus {focus!r} could be {some}. Give the whole name.")
    close = difflib.get_close_matches(focus[:100], short[:5000], n=1)
    hint = f"Did you mean {close[0]}?" if close else f"The first is called {names[0]:.60}."
    raise InputError(f"No row is called {focus!r}. {hint}")


def with_plain_gap(alphabet: str) -> str:
    """An alphabet with its gap spelt ``-``. plmc's start with the gap, as ``.ACGU`` does."""
    return re.sub(f"^[{re.escape(_OTHER_GAPS)}](?=[A-Za-z]+$)", GAP, alphabet)


def checked_alphabet(alphabet: str) -> str:
    """The letters of a named alphabet, or the given letters if they can be states."""
    states = with_plain_gap(ALPHABETS.get(alphabet.lower(), alphabet))
    if not re.fullmatch(f"[!-=?-~]{{2,{SIDE - 1}}}", states) or len(set(states)) < len(states):
        raise InputError(
            f"An alphabet is protein, rna, dna, or 2 to {SIDE - 1} different ASCII characters "
            f"such as -ACGU, not {alphabet!r:.80}."
        )
    return states


def _settled_alphabet(given: str | None, counts: Ints) -> str:
    """The given alphabet, or the one that the letters suggest; with the gap if there are gaps."""

    def count(characters: str) -> int:
        return int(counts[list(characters.encode())].sum())

    residues, states = int(counts.sum()) - count(GAP), given
    if states is None and count(string.digits):
        states = string.digits[: max(2, np.flatnonzero(counts[48:58])[-1] + 1)]
    elif states is None:
        # Ambiguity codes are rare in nucleic acids, and none of E, F, I, L, P and Q is one.
        nucleic = count("ACGTUNX") >= 0.9 * residues and count("EFILPQ") <= 0.001 * residues
        states = ALPHABETS[
            "protein" if not nucleic else "rna" if count("U") > count("T") else "dna"
        ]
    if count(GAP) and GAP not in states:
        states = GAP + states
    known = count(states.replace(GAP, "") + synonyms(states)[0])
    if not residues:
        raise InputError("The alignment holds nothing but gaps.")
    if known < residues / 2:
        raise InputError(
            f"Only {known / residues:.0%} of the letters are in the alphabet {states}. Give "
            "--alphabet as protein, rna, dna or the letters themselves."
        )
    return states
