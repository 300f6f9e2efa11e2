"""Distances between residues: a table of them, or a PDB or mmCIF file that Biopython parses."""

import io
import os
import re
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, require
from propriety._base.files import PathLike
from propriety.data.read.tables import read_table
from propriety.data.table import Table
from propriety.io.alignments import is_binary, read_text
from propriety.models.fields.potts.contacts import StructureChain


def read_distances(path: PathLike, *, chain: str | None = None) -> Table | list[StructureChain]:
    """Read what ``fit.with_distances`` takes.

    Args:
        path: A PDB or mmCIF file, of which the first model is read; or a table, with a row for each
            pair of positions or a row and a column for each site.
        chain: The only chain to read. By default the one most like the model's sequence is used.
    """
    if not os.path.isfile(path) and os.path.exists(path):
        raise InputError(f"{path} is not a file. Distances cannot be read from a pipe or a folder.")
    text = "" if is_binary(path) else read_text(path, "a structure or a table of distances")
    cif = re.search(r"^_atom_site\.", text, re.MULTILINE)
    if not cif and not re.search(r"^ATOM +\d", text, re.MULTILINE):
        if chain is not None:
            raise InputError(f"{path} is not a PDB or mmCIF file, so it has no chain {chain}.")
        return read_table(path, header=not re.match(r"\s*\d(?:[\d.,;\t eE+-]|nan)*\n", text))
    pdb = require("Bio.PDB", "alignments", "Reading a structure")
    try:
        parser = pdb.MMCIFParser(QUIET=True) if cif else pdb.PDBParser(QUIET=True)
        model = next(iter(parser.get_structure("", io.StringIO(text))))
    except Exception as error:  # Its parsers fail with many types.
        kind = "an mmCIF" if cif else "a PDB"
        raise InputError(f"{path} cannot be read as {kind} file: {error!s:.200}") from error
    if not (chains := [found for each in model if (found := _chain(each))]):
        raise InputError(f"{path} has no chain of amino acids or nucleotides.")
    if not (chosen := [each for each in chains if chain in (None, each.name)]):
        raise InputError(f"{path} has no chain {chain}, only {listing(x.name for x in chains)}.")
    return chosen


def _chain(chain: Any) -> StructureChain | None:
    """Amino acids are placed by their beta or alpha carbon, and nucleotides by all heavy atoms."""
    from Bio.Data.PDBData import nucleic_letters_3to1_extended, protein_letters_3to1_extended

    found = []
    for residue in chain:
        name = residue.get_resname().ljust(3)
        if name in protein_letters_3to1_extended and "CA" in residue:
            letter = protein_letters_3to1_extended[name]
            atoms = [residue["CB" if "CB" in residue else "CA"]]
        elif name in nucleic_letters_3to1_extended and ("C1'" in residue or "C1*" in residue):
            letter = nucleic_letters_3to1_extended[name]
            atoms = [atom for atom in residue if atom.element not in ("H", "D")]
        else:
            continue  # Water, an ion or a ligand.
        found.append((letter, residue.id[1], np.array([atom.coord for atom in atoms], float)))
    if not found:
        return None
    letters, numbers, places = zip(*found, strict=True)
    return StructureChain(chain.id, "".join(letters), numbers, places)
