"""The one rule for what is missing."""

MISSING = ("\\N", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "NAN", "-", "?")
"""The words that stand for a missing value, unless the user lists others. An empty cell always does."""
