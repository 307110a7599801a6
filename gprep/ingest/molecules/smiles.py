"""SMILES to RDKit's molecules."""

import re
from collections.abc import Iterator
from typing import Any

from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Span
from gprep.optional import require

SMILES = "smiles"
"""The graph attribute that keeps each molecule's text."""
# A task of this much text takes a few tenths of a second, and a few MiB.
_TASK_BYTES = 48 << 10
# Marks of stereochemistry, a name or an extension after the SMILES, or a hydrogen that is written as an atom.
_needs_more_steps = re.compile(r"[@/\\\s]|\[\d*(H(?![a-z])|#)").search


def chemistry() -> Any:
    return require("rdkit.Chem", "rdkit")


def smiles_blocks(column: ColumnReader, block_bytes: int) -> Iterator[Span]:
    return row_blocks([column], len(column), min(block_bytes, _TASK_BYTES))


class SmilesParser:
    """While one exists, RDKit prints nothing."""

    def __init__(self) -> None:
        self._chem = chemistry()
        self._silence = require("rdkit.rdBase", "rdkit").BlockLogs()

    def parse(self, text: str) -> Any:
        """The molecule, as RDKit reads it by default, or None."""
        if _needs_more_steps(text):
            return self._read(text, sanitize=True)
        # Removing hydrogens and assigning stereochemistry would change nothing, and take a fifth of the time.
        molecule = self._read(text, sanitize=False)
        if molecule is None or self._chem.SanitizeMol(molecule, catchErrors=True):
            return None
        return molecule

    def parse_any_valence(self, text: str) -> Any:
        """The same steps, less the check of valences, whose rules tighten from one release of RDKit to the next."""
        chem, molecule = self._chem, self._read(text, sanitize=False)
        if molecule is None:
            return None
        molecule.UpdatePropertyCache(strict=False)
        molecule = chem.RemoveHs(molecule, updateExplicitCount=True, sanitize=False)
        if chem.SanitizeMol(molecule, chem.SANITIZE_ALL ^ chem.SANITIZE_PROPERTIES, catchErrors=True):
            return None
        chem.AssignStereochemistry(molecule, cleanIt=True)
        return molecule

    def fault(self, text: str) -> str:
        """Why `parse` gave None."""
        if not text.strip():
            return "it is empty"
        if not text.isascii():
            return f"{next(char for char in text if not char.isascii())!r} is not ASCII"
        molecule = self._read(text, sanitize=False)
        if molecule is None:
            return "its syntax is wrong"
        problems = self._chem.DetectChemistryProblems(molecule)
        return f'RDKit says "{problems[0].Message().strip()}"' if problems else "RDKit refuses it"

    def _read(self, text: str, sanitize: bool) -> Any:
        # RDKit would pass over other characters at either end, and makes a molecule with no atoms of no text.
        return self._chem.MolFromSmiles(text, sanitize=sanitize) if text.isascii() and text.strip() else None
