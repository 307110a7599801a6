"""A wide table's numbers are converted together, and come out as they do column by column."""

import warnings

import numpy as np
import pyarrow as pa
import pytest

import gprep
from gprep import DataError
from gprep.readers.table import WIDE
from tests.support.files import lists

ODD = {
    "gaps": ["1", "", "NA"],
    "padded": ["007", "1", "2"],
    "large": ["1", "16777217", "3"],
    "large_gaps": ["", "16777217", "3"],
    "coarse": ["0.5", "16777217.5", "inf"],
    "blank": ["", "", ""],
    "spaced": [" 1", "2 ", "+3"],
    "flag": ["true", "false", "true"],
    "name": ['"a,b"', '"say ""hi"""', "é"],
}


def result(file, nodes, width, **options):
    """The attributes and warnings, less the last `width` columns of feat, which must hold their own numbers."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        node = gprep.import_(file("0,1\n"), nodes=nodes, **options)[0].node
    feat, kept = node["feat"][:], node["feat"].shape[1] - width
    np.testing.assert_array_equal(feat[:, kept:], np.arange(3)[:, None] + np.arange(width))
    others = {name: values for name, values in lists(node).items() if name != "feat"}
    return repr((node["feat"].columns[:kept], feat[:, :kept].tolist(), others)), len(caught)


def text(columns, width, delimiter=",", ending="\n"):
    columns = {"id": ["0", "1", "2"], **columns, **{f"g{i}": [str(i + row) for row in range(3)] for i in range(width)}}
    return "".join(delimiter.join(row) + ending for row in [columns, *zip(*columns.values(), strict=True)])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\n# a note\n"])
def test_odd_columns_of_text(file, ending):
    narrow, wide = (result(file, file(text(ODD, width, ending=ending)), width) for width in (2, WIDE))
    assert wide == narrow


def test_decimal_commas_and_numbers_that_mark_gaps(file):
    columns = {"a": ["0,5", "-999", "2"]}
    found, _ = result(file, file(text(columns, WIDE, ";")), WIDE, na="-999")
    assert found == repr((["a"], [[0.5], [np.nan], [2.0]], {}))


def test_odd_columns_of_arrow(file):
    def table(width):
        odd = {"gaps": [1, None, 3], "large": [1, 2**24 + 1, 3], "flag": [True, False, None], "blank": [None] * 3}
        return pa.table({"id": [0, 1, 2], **odd, **{f"g{i}": np.arange(3, dtype="f4") + i for i in range(width)}})

    assert result(file, table(WIDE), WIDE) == result(file, table(2), 2)


def test_a_bad_cell_and_a_short_row_are_named(file):
    with pytest.raises(DataError, match=r"column 'a' holds numbers, but cannot go into feat: 'oops' in line 3"):
        gprep.import_(file("0,1\n"), nodes=file(text({"a": ["1", "oops", "3"]}, WIDE)))
    with pytest.raises(DataError, match=r"line 5: .* has 2 cells"):
        gprep.import_(file("0,1\n"), nodes=file(text({}, WIDE) + "3,4\n"))
