"""Tables of SMILES, as collections with OGB's atom and bond features."""
