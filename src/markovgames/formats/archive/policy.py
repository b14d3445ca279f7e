"""A policy in our own container."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidPolicy
from markovgames.formats.archive.container import Archive, read_archive, write_archive
from markovgames.model.policy.mixtures import Mixtures
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports, support_arrays
from markovgames.model.runs import starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import as_whole_number, normalise_runs

if TYPE_CHECKING:
    from markovgames.simulation.automaton import Automaton
    from markovgames.simulation.history import HistoryPolicy


def write_policy(policy: Policy | HistoryPolicy | Automaton, path: str | PathLike[str]) -> None:
    if not isinstance(policy, Policy):
        from markovgames.formats.archive.automaton import Automaton, write_automaton

        if isinstance(policy, Automaton):
            write_automaton(policy, path)
            return
        record = {"cells": policy.cells, "strategies": policy.strategies}
        write_archive(path, "policy", policy.spaces, {"form": "history", "steps": policy.num_steps}, record)
        return
    play = policy.play
    arrays = {name: array for name, array in play.arrays._asdict().items() if name != "offsets"}
    form = "supports" if isinstance(play, Supports) else "mixtures"
    write_archive(path, "policy", policy.spaces, {"form": form, "valid_for": policy.valid_for}, arrays)


def read_policy(path: str | PathLike[str], spaces: Spaces | None) -> Any:
    """The `Policy`, `HistoryPolicy` or `Automaton`, which must belong to `spaces` if those are given."""
    kinds = ("policy", "policy of an industry") if spaces is None else ("policy",)
    with read_archive(path, kinds, InvalidPolicy) as archive:
        if archive.header["kind"] != "policy":
            from markovgames.formats.archive.industry import read_industry_policy

            return read_industry_policy(archive)
        own = archive.spaces()
        if spaces is not None:
            own.require_same(spaces)
        if archive.header["form"] == "history":
            return _read_history(archive, spaces or own)
        if archive.header["form"] == "automaton":
            from markovgames.formats.archive.automaton import read_automaton

            return read_automaton(archive, spaces or own)
        valid_for = archive.header["valid_for"]
        read: Any = {"supports": _read_supports, "mixtures": _read_mixtures}[archive.header["form"]]
        play = read(archive, spaces or own)
        return Policy(play, None if valid_for is None else as_whole_number(valid_for, "valid_for", 1))


def _read_supports(archive: Archive, spaces: Spaces) -> Supports:
    joints, probabilities = (
        archive.indices("joints", np.uint32, spaces.most_joints),
        archive.array("probabilities", np.float64),
    )
    starts = archive.starts("starts", len(joints))
    choices = archive.indices("choices", np.uint32, len(starts) - 1, 2)
    if (
        choices.shape[1] != spaces.num_states
        or not len(choices)
        or probabilities.shape != joints.shape
        or not (probabilities > 0).all()
    ):
        raise ValueError("the arrays do not fit each other")
    normalise_runs(probabilities, starts, lambda run: f"distribution {run}", InvalidPolicy)
    largest = np.maximum.reduceat(joints, starts[:-1])
    distinct = sparse.csr_array((np.ones(len(joints), bool), joints.astype(np.int64), starts.copy()))
    distinct.sum_duplicates()
    if distinct.nnz < len(joints) or (largest[choices] >= spaces.joint_counts).any():
        raise ValueError("a joint action is repeated or does not exist")
    return Supports(spaces, support_arrays(choices, starts, joints, probabilities))


def _read_mixtures(archive: Archive, spaces: Spaces) -> Mixtures:
    weights = archive.array("weights", np.float64)
    components = np.diff(archive.starts("starts", len(weights))).reshape(-1, spaces.num_states)
    return Mixtures.checked(spaces, components, weights, archive.array("strategies", np.float64))


def _read_history(archive: Archive, spaces: Spaces) -> HistoryPolicy:
    from markovgames.simulation.history import HistoryPolicy

    steps = as_whole_number(archive.header["steps"], "steps", 1)
    cells, strategies = (
        archive.indices("cells", np.int64, steps * spaces.num_states),
        archive.array("strategies", np.float32),
    )
    starts = starts_of(spaces.actions[cells % spaces.num_states])
    if not len(cells) or starts[-1] != len(strategies):
        raise ValueError("the arrays do not fit each other")
    normalise_runs(strategies.astype(float), starts, lambda run: f"visit {run // spaces.num_players}", InvalidPolicy)
    return HistoryPolicy(spaces, steps, cells, strategies)
