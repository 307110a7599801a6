"""What stands for a missing value."""

MISSING = ("\\N", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "NAN", "-", "?")
"""The words that stand for a missing number or time, beside those that the user lists. An empty cell always does."""
# What a spreadsheet saves for a formula that failed.
ERROR_CELLS = ("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
NULLS = ("\\N", *ERROR_CELLS)
"""Those that stand for a missing id or name, unless the user lists others. NA is a real one, Namibia's."""
