import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from markovgames.model.runs import starts_of
from markovgames.model.sampler import draw_entries, draw_index
from sample_games import seeds


@settings(max_examples=30)
@given(seeds, st.lists(st.integers(0, 40), min_size=1, max_size=20))
def test_a_draw_inverts_the_cumulative_distribution_of_a_short_or_long_run(seed, sizes):
    rng, starts = np.random.default_rng(seed), starts_of(np.array(sizes))
    runs = [rng.dirichlet(np.ones(size + 1))[:size] * (rng.random(size) < 0.8) for size in sizes]
    uniforms = np.random.default_rng(0).random(len(runs))
    expected = [np.searchsorted(run.cumsum(), uniform, "right") for run, uniform in zip(runs, uniforms, strict=True)]
    drawn = draw_entries(np.concatenate(runs), starts[:-1], starts[1:], np.random.default_rng(0))
    assert (drawn - starts[:-1]).tolist() == expected


def test_the_last_index_takes_what_rounding_leaves():
    assert [draw_index(np.array([0, 0.5, 0.5 - 1e-9]), uniform) for uniform in (0.0, 0.5, 1 - 1e-12)] == [1, 2, 2]
