import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from markovgames.runtime.compilation import kernel
from markovgames.runtime.vectors import (
    add_multiple,
    dot,
    extremes,
    extremes_or_nan,
    first_largest,
    first_smallest,
    set_multiple,
)

SPECIAL = st.sampled_from([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0])


@kernel
def search(vector, length):
    return (
        extremes_or_nan(vector, length),
        extremes(vector, length),
        first_smallest(vector, length),
        first_largest(vector, length),
    )


@kernel
def multiply_by_zero(vector, zeros, added, scaled):
    add_multiple(added, 0.0, vector, len(vector))
    set_multiple(scaled, 0.0, vector, len(vector))
    return dot(vector, zeros, len(vector))


@st.composite
def vectors(draw):
    vector = np.array(draw(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5)))
    vector = np.resize(vector, draw(st.integers(1, 150)))
    for value in draw(st.lists(SPECIAL, max_size=2)):
        vector[draw(st.integers(0, len(vector) - 1))] = value
    return vector


@given(vectors())
def test_searches_agree_with_numpy_and_the_one_behind_the_proof_keeps_a_nan(vector):
    careful_ends, *quick = search(np.append(vector, np.nan), len(vector))
    assert_array_equal(careful_ends, [vector.min(), vector.max()])
    assert np.isnan(vector).any() or quick == [(vector.min(), vector.max()), vector.argmin(), vector.argmax()]


@given(vectors())
def test_a_factor_of_zero_hides_no_nan(vector):
    zeros, added, scaled = np.zeros((3, len(vector)))
    with np.errstate(invalid="ignore"):
        assert_array_equal(multiply_by_zero(vector, zeros, added, scaled), (0 * vector).sum())
        assert_array_equal([added, scaled], [0 * vector] * 2)
