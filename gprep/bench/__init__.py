"""Timing beside peers, with every result checked first."""
