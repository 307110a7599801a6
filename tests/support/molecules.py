"""SMILES for tests, and OGB's own featuriser as the reference."""

import numpy as np

from gprep.optional import import_ogb

AWKWARD = [
    *("C", "[He]", "[H+]", "[H][H]", "[Na+].[Cl-]", "[NH4+].CC(=O)[O-]", "[CH2]", "[C]", "[Fe+6]", "[Si-4]"),
    *("Cl[C@H](/C=C/C)Br", "F/C=C\\F", "C[C@@]1(F)CCO1", "C[C@H](C)C", "F[Pt@SP1](Cl)(Br)I", "[H]/N=C(/C)CC"),
    *("[13CH3]O", "[2H]O[2H]", "[H]OC([H])([H])[H]", "[Hg]Cl", "*C", "[CH3:1][OH:200]", "N->[Cu]", "C$C", "C~C"),
    *("c1ccccc1-c1cc[nH]c1", "C1=CC=CC=C1", "C12C3C4C1C5C2C3C45", "C1CC1CC1CC1", "O=N(=O)C", "FS(F)(F)(F)(F)F"),
    *("[UH10]", "[U]" + "(F)" * 12, "C" * 255, "C" * 256, "C1" + "C" * 300 + "1"),
]
_LINKS = ("C", "N", "O", "S", "C(=O)", "C=C", "/C=C/", "C#C", "[C@H](F)", "[N+](C)(C)", "[13CH2]", "C([H])", "[CH]")
_RINGS = ("c1ccc(cc1)", "c1ccc(nc1)", "C1CCC(C1)", "c1ccc(o1)", "C1CC1", "c1cc2ccccc2c(c1)")


def random_smiles(count, seed=0):
    rng, pieces = np.random.default_rng(seed), (*_LINKS, *_RINGS)
    return [f"C{'C'.join(rng.choice(pieces, rng.integers(5)))}Cl" for _ in range(count)]


def assert_same_as_smiles2graph(dataset, smiles):
    smiles2graph = import_ogb("ogb.utils.mol").smiles2graph
    assert len(dataset) == len(smiles)
    for graph, text in zip(dataset, smiles, strict=True):
        expected = smiles2graph(text)
        assert graph.num_nodes == expected["num_nodes"], text
        ours = {"edge_index": graph.edge_index.astype(np.int64), "node_feat": graph.node["feat"]}
        for name, values in (ours | {"edge_feat": graph.edge["feat"]}).items():
            assert (np.asarray(values).dtype, values.shape) == (np.int64, expected[name].shape), (text, name)
            assert np.array_equal(values, expected[name]), (text, name)
