"""plmc's couplings file and binary model file, which EVcouplings reads."""

import os

import numpy as np

from propriety._base.errors import InputError
from propriety._base.files import PathLike, atomic_write, os_errors
from propriety._base.limits import require_memory
from propriety._base.types import Array
from propriety.io.saved import load
from propriety.models.fields.potts.alignment import GAP, consensus, with_plain_gap
from propriety.models.fields.potts.field import PottsField
from propriety.models.fields.potts.layout import PottsLayout
from propriety.models.fields.potts.result import PottsFit


def write_couplings(field: PottsField, path: PathLike) -> None:
    """Write a line ``i letter_i j letter_j 0 score`` for each pair i < j, as ``plmc -c`` does."""
    sites = [f"{at} {letter}" for at, letter in zip(field.positions, field.reference, strict=True)]
    with atomic_write(path) as file:
        for i, row in enumerate(field.pair_scores()):
            later = zip(sites[i + 1 :], row[i + 1 :].tolist(), strict=True)
            file.write("".join(f"{sites[i]} {j} 0 {score:f}\n" for j, score in later).encode())


def write_plmc_model(fit: PottsFit, path: PathLike) -> None:
    """Write the binary file of ``plmc -o``, which ``evcouplings`` loads as a ``CouplingsModel``."""
    layout, weights, settings = fit.layout, fit.weights, vars(fit.model)
    codes, side, used = fit.alignment.codes(layout.alphabet).T.copy(), layout.q + 1, weights > 0
    counts = [layout.sites, layout.q, used.sum(), (~used).sum(), fit.iterations]
    theta = 0 if settings["identity"] is None else 1 - settings["identity"]
    with atomic_write(path) as file:

        def put(values: object, kind: type = np.float32) -> None:
            file.write(np.ascontiguousarray(values, kind).reshape(-1).data)

        put(counts, np.int32)
        put([theta, settings["l2_fields"], fit.l2_couplings, 0, fit.n_effective])
        file.write(layout.alphabet.encode())
        put(np.divide(1, weights, out=np.zeros_like(weights), where=used))  # Neighbour counts.
        file.write(fit.reference.encode())
        put(layout.positions, np.int32)
        put([_shares(np.bincount(column, weights, side)[:-1]) for column in codes])
        put(fit.fields)
        for i, column in enumerate(codes):
            first = column.astype(np.intp) * side
            tables = (np.bincount(first + other, weights, side**2) for other in codes[i + 1 :])
            put([_shares(table.reshape(side, side)[:-1, :-1]) for table in tables])
        put(fit.couplings)


def _shares(counts: Array) -> Array:
    """Frequencies among the rows whose letters are states; flat if there are none."""
    return counts / total if (total := counts.sum()) else np.full_like(counts, 1 / counts.size)


def read_potts(path: PathLike) -> PottsField:
    """A Potts model from ``pr.save``, ``write_plmc_model`` or ``plmc -o``."""
    foreign = InputError(f"{path} is not a Potts model written by propriety or by plmc -o.")
    with os_errors("read", path), open(path, "rb") as file:
        if (head := file.read(40)).startswith(b"PK\x03\x04"):
            if isinstance(saved := load(path), PottsField):
                return saved
            raise InputError(f"{path} holds a {type(saved).__name__}, not a Potts model.")
        if len(head) < 40:
            raise foreign
        sites, q, valid, invalid = np.frombuffer(head, np.int32, 4).tolist()
        if not (0 < sites < 10**6 and 1 < q < 128 and valid >= 0 and invalid >= 0):
            raise foreign
        pairs, rows = sites * (sites - 1) // 2 * q * q, valid + invalid
        size, found = 40 + q + 4 * rows + 5 * sites + 8 * (sites * q + pairs), os.path.getsize(path)
        if size != found:
            raise InputError(
                f"{path} is cut short or damaged: a plmc model of {sites:,} sites and {q} states "
                f"takes {size:,} bytes, and it has {found:,}."
            )
        require_memory(size, f"Reading {path}")
        alphabet = file.read(q).decode("latin-1")
        file.seek(4 * rows, os.SEEK_CUR)
        reference = file.read(sites).decode("latin-1")
        positions = np.frombuffer(file.read(4 * sites), np.int32)
        shares, fields = np.frombuffer(file.read(8 * sites * q), np.float32).reshape(2, sites, q)
        file.seek(4 * pairs, os.SEEK_CUR)  # The frequencies of pairs.
        estimate = np.append(fields, np.frombuffer(file.read(4 * pairs), np.float32))
    letters = alphabet + reference
    whole = letters.isascii() and letters.isprintable() and len(set(alphabet)) == q
    if not (whole and np.isfinite(estimate).all() and (np.diff(positions) > 0).all()):
        raise foreign
    states = with_plain_gap(alphabet)
    reference = reference.replace(alphabet[0], states[0])
    # With no focus, plmc writes one letter over and over, and numbers the sites from 1.
    filler = len(set(reference)) == 1 and (sites > 1 or reference not in states.replace(GAP, ""))
    if filler and (positions[0], positions[-1]) == (1, sites):
        reference = consensus(shares, states)
    layout = PottsLayout(states, tuple(positions.tolist()))
    return PottsField(layout=layout, estimate=estimate, reference=reference)
