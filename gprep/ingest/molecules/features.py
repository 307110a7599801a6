"""OGB's features of atoms and bonds, as `ogb.utils.smiles2graph` gives them. Worker processes import this alone.

Asking RDKit for each property of each atom takes three times as long as parsing does. But a molecule's binary form has
a short record for each atom and bond, and few records differ. So RDKit is asked once for each distinct record.
"""

from typing import Any, NamedTuple

import numpy as np

from gprep.format.column import ColumnReader
from gprep.format.manifest import Span
from gprep.ingest.molecules.smiles import SmilesParser

ATOM_WIDTH, BOND_WIDTH = 9, 3

_ELEMENTS, _DEGREES, _CHARGES, _HYDROGENS, _RADICALS = range(1, 119), range(11), range(-5, 6), range(9), range(5)
_CHIRALITIES = ("CHI_UNSPECIFIED", "CHI_TETRAHEDRAL_CW", "CHI_TETRAHEDRAL_CCW", "CHI_OTHER")
_HYBRIDS = ("SP", "SP2", "SP3", "SP3D", "SP3D2")
_BOND_TYPES = ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC")
# OGB has no code for any other, such as an atropisomer's. It gets the last one's, that of STEREOANY.
_STEREOS = ("STEREONONE", "STEREOZ", "STEREOE", "STEREOCIS", "STEREOTRANS")
_DEGREE, _IN_RING = 2, 8

# The versions of the binary form whose records have the lengths below. With any other, RDKit is asked for everything.
_KNOWN_FORMS = {b"\xef\xbe\xad\xde\0\0\0\0\x10\0\0\0" + bytes([minor, 0, 0, 0]) for minor in range(1, 5)}
_FORM_BYTES, _FIRST_ATOM, _BONDS_FOLLOW = 16, 30, 11
# Beyond this, an atom's position takes more than a byte.
_MOST_ATOMS = 255
# An atom is its element, flags, four bytes whose bits say which fields follow, and those. An isotope takes four.
_ATOM_BYTES = [6 + fields.bit_count() for fields in range(256)]
_ISOTOPE_BYTES = 4
# A bond is two atoms, flags, and perhaps a type and a direction. Then perhaps a stereo mark and a counted list.
_BOND_BYTES = [3 + (flags & 0b1100).bit_count() for flags in range(256)]
_HAS_STEREO = 0b10
# Queries, labels and map numbers, which make a record longer.
_UNUSUAL_ATOM, _UNUSUAL_BOND = 0b11111, 0b10001


class Molecules(NamedTuple):
    """A block of rows. `sizes` has the atoms and bonds of each that is `valid`; a bond has its two `ends` once.

    `bad_valence` marks those that break a rule of valence, and `named` those with words after the SMILES.
    """

    valid: np.ndarray
    bad_valence: np.ndarray
    named: np.ndarray
    sizes: np.ndarray
    atoms: np.ndarray
    ends: np.ndarray
    bonds: np.ndarray


def featurise(column: ColumnReader, any_valence: bool, span: Span) -> Molecules:
    parser, features = SmilesParser(), _Features()
    valid, bad_valence, named = np.zeros((3, span[1] - span[0]), bool)
    for row, text in enumerate(np.asarray(column.rows(*span))):
        molecule = parser.parse(text)
        if molecule is None and any_valence:
            molecule, bad_valence[row] = parser.parse_any_valence(text), True
        if molecule is not None:
            valid[row], named[row] = True, len(text.split()) > 1 and molecule.HasProp("_Name")
            features.add(molecule)
    return Molecules(valid, bad_valence, named, *features.arrays())


class _Features:
    def __init__(self) -> None:
        self._known_atoms: dict[bytes, bytes] = {}
        self._known_bonds: dict[bytes, bytes] = {}
        self._atoms, self._bonds = bytearray(), bytearray()
        self._ends: list[int] = []
        self._in_rings: list[int] = []
        self._sizes: list[tuple[int, int]] = []

    def add(self, molecule: Any) -> None:
        sizes, first = (molecule.GetNumAtoms(), molecule.GetNumBonds()), len(self._atoms) // ATOM_WIDTH
        atoms, ends, bonds = self._by_records(molecule, *sizes) or _one_by_one(molecule)
        self._atoms += b"".join(atoms)
        self._bonds += b"".join(bonds)
        self._ends += ends
        self._in_rings += [first + atom for ring in molecule.GetRingInfo().AtomRings() for atom in ring]
        self._sizes.append(sizes)

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        sizes, ends = (np.array(values, np.int32).reshape(-1, 2) for values in (self._sizes, self._ends))
        atoms = np.frombuffer(self._atoms, np.uint8).reshape(-1, ATOM_WIDTH)
        firsts = np.repeat(np.cumsum(sizes[:, 0]) - sizes[:, 0], sizes[:, 1])
        neighbours = np.bincount((ends + firsts[:, None]).ravel(), minlength=len(atoms))
        atoms[:, _DEGREE] = np.minimum(atoms[:, _DEGREE] + neighbours, len(_DEGREES))
        atoms[self._in_rings, _IN_RING] = 1
        return sizes, atoms, ends, np.frombuffer(self._bonds, np.uint8).reshape(-1, BOND_WIDTH)

    def _by_records(self, molecule: Any, num_atoms: int, num_bonds: int) -> tuple[list, list, list] | None:
        """What `_one_by_one` gives, or None if the molecule is unusual."""
        data = molecule.ToBinary(0)
        if num_atoms > _MOST_ATOMS or data[:_FORM_BYTES] not in _KNOWN_FORMS:
            return None
        atoms, known, at = [], self._known_atoms, _FIRST_ATOM
        for index in range(num_atoms):
            stop = at + _ATOM_BYTES[data[at + 2]] + _ISOTOPE_BYTES * data[at + 3]
            record, at = data[at:stop], stop
            if record not in known:
                if record[1] & _UNUSUAL_ATOM:
                    return None
                known[record] = _of_atom(molecule.GetAtomWithIdx(index))
            atoms.append(known[record])
        if data[at] != _BONDS_FOLLOW:
            return None
        ends, bonds, known, at = list[int](), [], self._known_bonds, at + 1
        for index in range(num_bonds):
            flags = data[at + 2]
            stop = at + _BOND_BYTES[flags]
            if flags & _HAS_STEREO:
                stop += 2 + data[stop + 1]
            ends += data[at : at + 2]
            record, at = data[at + 2 : stop], stop
            if record not in known:
                if flags & _UNUSUAL_BOND:
                    return None
                known[record] = _of_bond(molecule.GetBondWithIdx(index))
            bonds.append(known[record])
        return atoms, ends, bonds


def _one_by_one(molecule: Any) -> tuple[list, list, list]:
    bonds = list(molecule.GetBonds())
    ends = [end for bond in bonds for end in (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())]
    return list(map(_of_atom, molecule.GetAtoms())), ends, list(map(_of_bond, bonds))


def _of_atom(atom: Any) -> bytes:
    """What depends on the atom alone: its degree so far counts only hydrogens, and it is not yet in a ring."""
    codes = (
        _code(atom.GetAtomicNum(), _ELEMENTS),
        _code(atom.GetChiralTag().name, _CHIRALITIES),
        _code(atom.GetTotalNumHs(), _DEGREES),
        _code(atom.GetFormalCharge(), _CHARGES),
        _code(atom.GetTotalNumHs(), _HYDROGENS),
        _code(atom.GetNumRadicalElectrons(), _RADICALS),
        _code(atom.GetHybridization().name, _HYBRIDS),
    )
    return bytes((*codes, atom.GetIsAromatic(), False))


def _of_bond(bond: Any) -> bytes:
    kind, stereo = _code(bond.GetBondType().name, _BOND_TYPES), _code(bond.GetStereo().name, _STEREOS)
    return bytes((kind, stereo, bond.GetIsConjugated()))


def _code(value: Any, choices: Any) -> int:
    """The code after the last stands for any other value."""
    return choices.index(value) if value in choices else len(choices)
