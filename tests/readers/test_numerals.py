import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gprep.readers.blocks import PADDING, unjoined_blocks
from gprep.readers.text.cascade import parse_block
from gprep.readers.text.numerals import parse_numbers

NUMERALS = st.from_regex(r"-?[0-9]{1,19}(\.[0-9]{0,19})?([eE][-+]?[0-9]{1,2})?", fullmatch=True)


def parse(text, width, dtype, padding=PADDING):
    out = np.empty(len(text), dtype)
    count = parse_numbers(np.frombuffer(text.encode() + padding, np.uint8), width, out)
    return None if count < 0 else out[:count]


@settings(max_examples=300)
@given(NUMERALS)
def test_a_block_gives_the_bits_that_python_does(numeral):
    values = parse_block((f"{numeral},1\n".encode() * 2, b""), 2, np.float64, False)
    assert values[0, 0].hex() == float(numeral).hex()


@pytest.mark.parametrize("style", ["{:.7g}", "{:.9g}", "{:.6f}", "{:e}"])
def test_everyday_floats_take_the_fast_path(style):
    cells = [
        style.format(value)
        for value in np.random.default_rng(0).standard_normal(5000) * 10.0 ** np.arange(-5, 5).repeat(500)
    ]
    values = parse("\n".join(cells) + "\n", 1, np.float32)
    np.testing.assert_array_equal(values, np.array([float(cell) for cell in cells], np.float32))


@given(st.lists(st.integers(1 - 10**16, 10**16 - 1), min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_integers(numbers, end):
    assert parse("".join(f"{n},{-n}{end}" for n in numbers), 2, np.int64)[::2].tolist() == numbers


@settings(max_examples=300)
@given(st.text("0123456789,.-+eE\n\r x", max_size=12))
def test_nothing_is_accepted_that_python_reads_otherwise(text):
    for kind in (float, int):
        if (values := parse(text + "\n", 2, kind)) is not None:
            assert values.reshape(-1, 2).tolist() == [[kind(c) for c in line.split(",")] for line in text.split("\n")]


@settings(max_examples=200)
@given(st.lists(st.from_regex(r"-?[0-9]{1,8}(\.[0-9]{0,7})?", fullmatch=True), min_size=1, max_size=40), st.booleans())
def test_short_decimals_at_any_place_in_a_block(cells, crlf):
    text = (",".join(cells) + ("\r\n" if crlf else "\n")) * 2
    values = parse(text, len(cells), np.float64)
    assert [value.hex() for value in values] == [float(cell).hex() for cell in cells * 2]


@settings(max_examples=1000)
@given(st.text("0019.-e x/:", max_size=4) | st.from_regex(r"-?[0-9.]{13,18}", fullmatch=True), st.integers(0, 3))
def test_a_cell_among_four_is_read_as_it_is_alone(cell, place):
    cells = ["7", "-21", "0"]
    cells.insert(place, cell)
    for kind in (float, int):
        alone, together = parse(cell + "\n", 1, kind), parse(",".join(cells) + "\n", 4, kind)
        assert (alone is None) == (together is None)
        if together is not None:
            assert together.tobytes() == np.array([kind(each) for each in cells]).tobytes()


@pytest.mark.parametrize("text", ["1,2,3\n4\n", "1\n2,3,4\n", "1,2,3,4\n", "1\n2\n3\n4\n", ",\n" * 9])
def test_lines_of_another_width_are_declined_wherever_they_are(text):
    for before in (0, 1, 2047, 2048, 5000):
        assert parse("1,2\n" * before + text + "1,2\n" * 3, 2, int) is None


@pytest.mark.parametrize("padding", [b"5,6\n" * 16, b"9" * 64, b"e5.\r" * 16])
def test_the_padding_may_hold_anything(padding):
    for lines in range(1, 40):
        assert parse("1.5,2\n" * lines, 2, float, padding).tolist() == [1.5, 2] * lines


@pytest.mark.parametrize("width", [1, 3, 3000])
@pytest.mark.parametrize("size", [1, 63, 64, 65, 1000, 20_000])
def test_blocks_may_end_anywhere(width, size):
    values = np.random.default_rng(0).integers(-(10**9), 10**9, (6000 // width, width))
    text = "\n".join(",".join(map(str, row)) for row in values.tolist()).encode()
    blocks = [parse_block(block, width, np.int64, False) for block in unjoined_blocks(io.BytesIO(text), size)]
    np.testing.assert_array_equal(np.concatenate(blocks), values)
