"""An automaton in our own container."""

from os import PathLike

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidPolicy
from markovgames.formats.archive.container import Archive, read_labels, write_archive, write_labels
from markovgames.model.spaces import Spaces
from markovgames.model.validation import normalise_runs
from markovgames.simulation.automaton import Advice, Automaton, list_cases


def write_automaton(automaton: Automaton, path: str | PathLike[str]) -> None:
    advice, moves = automaton.advice, automaton.moves
    indices = {
        "states": automaton.states,
        "starts": advice.starts,
        "joints": advice.joints,
        "move_starts": moves.indptr,
        "targets": moves.indices,
    }
    arrays = {name: array.astype(np.int64) for name, array in indices.items()}
    arrays |= {"probabilities": advice.probabilities, "chances": moves.data, "initial": automaton.initial}
    write_archive(
        path, "policy", automaton.spaces, {"form": "automaton", "nodes": write_labels(automaton.nodes)}, arrays
    )


def read_automaton(archive: Archive, spaces: Spaces) -> Automaton:
    nodes, states = read_labels(archive.header["nodes"]), archive.indices("states", np.int64, spaces.num_states)
    joints, targets = (
        archive.indices("joints", np.int64, spaces.most_joints),
        archive.indices("targets", np.int64, len(states)),
    )
    probabilities, chances, initial = (
        archive.array(name, np.float64) for name in ("probabilities", "chances", "initial")
    )
    starts = archive.starts("starts", len(joints))
    if (
        not len(nodes) == len(states) == len(initial) == len(starts) - 1
        or probabilities.shape != joints.shape
        or (joints >= spaces.joint_counts[states].repeat(np.diff(starts))).any()
        or not ((chances > 0) & (chances < np.inf)).all()
    ):
        raise ValueError("the arrays do not fit each other")
    advice = Advice(starts, joints, normalise_runs(probabilities, starts, lambda node: f"node {node}", InvalidPolicy))
    shape = len(list_cases(spaces, states, advice).rows), len(states)
    moves = sparse.csr_array((chances, targets, archive.starts("move_starts", len(targets))), shape)
    initial = normalise_runs(initial, np.array([0, len(initial)]), lambda _: "the start", InvalidPolicy)
    return Automaton(spaces, nodes, states, advice, moves, initial)
