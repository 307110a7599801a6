import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gprep.readers.text.cascade import parse_block
from gprep.readers.text.numerals import PADDING, parse_floats, parse_integers

NUMERALS = st.from_regex(r"-?[0-9]{1,19}(\.[0-9]{0,19})?([eE][-+]?[0-9]{1,2})?", fullmatch=True)


def parse(kernel, text, width, dtype):
    out = np.empty(len(text), dtype)
    count = kernel(np.frombuffer(text.encode() + PADDING, np.uint8), width, out)
    return None if count < 0 else out[:count]


@settings(max_examples=300)
@given(NUMERALS)
def test_a_block_gives_the_bits_that_python_does(numeral):
    values = parse_block(f"{numeral},1\n".encode() + PADDING, 2, np.float64, False)
    assert values[0, 0].hex() == float(numeral).hex()


@pytest.mark.parametrize("style", ["{:.7g}", "{:.9g}", "{:.6f}", "{:e}"])
def test_everyday_floats_take_the_fast_path(style):
    cells = [
        style.format(value)
        for value in np.random.default_rng(0).standard_normal(5000) * 10.0 ** np.arange(-5, 5).repeat(500)
    ]
    values = parse(parse_floats, "\n".join(cells) + "\n", 1, np.float32)
    np.testing.assert_array_equal(values, np.array([float(cell) for cell in cells], np.float32))


@given(st.lists(st.integers(1 - 10**16, 10**16 - 1), min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_integers(numbers, end):
    assert parse(parse_integers, "".join(f"{n},{-n}{end}" for n in numbers), 2, np.int64)[::2].tolist() == numbers


@settings(max_examples=300)
@given(st.text("0123456789,.-+eE\n\r x", max_size=12))
def test_nothing_is_accepted_that_python_reads_otherwise(text):
    for kernel, kind in ((parse_floats, float), (parse_integers, int)):
        if (values := parse(kernel, text + "\n", 2, kind)) is not None:
            assert values.reshape(-1, 2).tolist() == [[kind(c) for c in line.split(",")] for line in text.split("\n")]


@settings(max_examples=200)
@given(st.lists(st.from_regex(r"-?[0-9]{1,8}(\.[0-9]{0,7})?", fullmatch=True), min_size=1, max_size=40), st.booleans())
def test_short_decimals_at_any_place_in_a_block(cells, crlf):
    text = (",".join(cells) + ("\r\n" if crlf else "\n")) * 2
    values = parse(parse_floats, text, len(cells), np.float64)
    assert [value.hex() for value in values] == [float(cell).hex() for cell in cells * 2]
