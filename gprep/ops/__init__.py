"""Algorithms that steps share, for data larger than memory."""
