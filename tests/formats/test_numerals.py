from math import isnan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from markovgames.formats.tables.numerals import number_parser


@pytest.mark.parametrize(
    ("text", "beside", "number"),
    [
        ("-1/4", "", -0.25),
        ("12,5 %", "", 0.125),
        ("($1,250.50)", "", -1250.5),
        ("1.250,5 €", "", 1250.5),
        ("1\xa0250,5", "", 1250.5),
        ("1'250.5", "", 1250.5),
        ("1,234,567", "", 1234567),
        ("0,125", "0.5", 0.125),
        ("1.234", "", 1.234),
        ("1.234", "0,5", 1234),
        ("1,234", "0,5", 1.234),
        ("1,234", "0.5", 1234),
        ("1,234", "1.000.000", 1.234),
    ],
)
def test_numbers(text, beside, number):
    assert number_parser([text, beside], decimal_comma=False)(text) == number


@pytest.mark.parametrize(
    "text", ["1,234", "", ".", "-", "e5", "1 1/2", "1_000", "1,2,3", "12,34.5", "(-1)", "10²", "0x1"]
)
def test_what_is_no_number_or_is_ambiguous(text):
    assert isnan(number_parser([text], decimal_comma=False)(text))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_floats_read_back_with_either_mark(numbers):
    for mark in ".,":
        texts = [repr(number).replace(".", mark) for number in numbers]
        assert list(map(number_parser(texts, decimal_comma=mark == ","), texts)) == numbers
