"""Calling a simulator from a kernel.

A kernel that took the simulator as an argument would compile again in every process. So it takes the address of a C
function instead, and the two exchange everything through one buffer.
"""

import ctypes
from collections.abc import Callable, Generator
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.errors import NumbaError
from numba.extending import intrinsic, is_jitted

from markovgames.errors import InvalidGame
from markovgames.runtime.digests import digest
from markovgames.simulation.simulator import Simulator

# The buffer's integers. After them come the actions, and then as floats the rewards, draws and parameters.
STEP, STATE, SUCCESSOR, _PLAYERS, _DRAWS, _SIZE, _HEADER = range(7)
RESET = -1  # the step that asks for a first state
UNANSWERED = -(2**62)  # the successor until the simulator has written one


class Buffer(NamedTuple):
    whole: np.ndarray
    actions: np.ndarray  # these three are views of it
    rewards: np.ndarray
    draws: np.ndarray


def new_buffer(players: int, num_draws: int, parameters: np.ndarray) -> Buffer:
    whole = np.zeros(_HEADER + 2 * players + num_draws + len(parameters), np.int64)
    whole[[_PLAYERS, _DRAWS, _SIZE]] = players, num_draws, len(whole)
    rewards, draws, tail = np.split(whole[_HEADER + players :].view(np.float64), [players, players + num_draws])
    tail[:] = parameters
    return Buffer(whole, whole[_HEADER : _HEADER + players], rewards, draws)


@intrinsic
def call_simulator(_: Any, address: Any, buffer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[1])(context, builder, arguments[1]).data
        function = builder.inttoptr(arguments[0], ir.FunctionType(ir.VoidType(), [data.type]).as_pointer())
        builder.call(function, [data])
        return context.get_dummy_value()

    return types.void(address, buffer), generate


def compile_transition(transition: Callable[..., int]) -> Any:
    """A C function that plays the step described in the buffer, with an `address`."""
    return _compile_transition(transition, digest(transition))


def _jitted_afresh(function: Any, copies: dict[Any, Any]) -> Any:
    """A copy of a function, and of the jitted ones that it names, that Numba has yet to compile."""
    if function not in copies:
        jitted = is_jitted(function)
        plain, options = (function.py_func, function.targetoptions) if jitted else (function, {"boundscheck": True})
        names = dict(plain.__globals__)
        copy = FunctionType(plain.__code__, names, None, plain.__defaults__, plain.__closure__)
        copies[function] = numba.jit(locals=function.locals if jitted else {}, **options | {"nopython": True})(copy)
        helpers = [name for name in plain.__code__.co_names if is_jitted(names.get(name))]
        names.update({name: _jitted_afresh(names[name], copies) for name in helpers})
    return copies[function]


@lru_cache(maxsize=16)
def _compile_transition(transition: Callable[..., int], _digest: str) -> Any:
    """Numba freezes the globals that a function reads, so the cache's key holds a digest of them."""
    compiled = _jitted_afresh(transition, {})

    def answer(pointer: Any) -> None:
        size = numba.carray(pointer, _HEADER, np.int64)[_SIZE]
        buffer, numbers = numba.carray(pointer, size, np.int64), numba.carray(pointer, size, np.float64)
        rewards = _HEADER + buffer[_PLAYERS]
        draws = rewards + buffer[_PLAYERS]
        parameters = draws + buffer[_DRAWS]
        buffer[SUCCESSOR] = compiled(
            numbers[parameters:],
            buffer[STEP],
            buffer[STATE],
            buffer[_HEADER:rewards],
            numbers[draws:parameters],
            numbers[rewards:draws],
        )

    try:
        return numba.cfunc(types.void(types.voidptr))(answer)
    except NumbaError as cause:
        raise InvalidGame(f"Numba cannot compile the simulator's transition: {cause}") from None


class PythonCallback:
    """A C function that asks a Python simulator for each step, and keeps what that raises as `failure`."""

    def __init__(self, simulator: Simulator, rng: np.random.Generator, buffer: Buffer) -> None:
        self.failure: BaseException | None = None
        # Ctrl-C can strike a function before its `try`, where ctypes would swallow it. A generator resumes inside.
        server = self._serve(simulator, rng, buffer)
        next(server)
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(server.send)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value

    def _serve(self, simulator: Simulator, rng: np.random.Generator, views: Buffer) -> Generator[None, Any, None]:
        buffer, actions, rewards, _ = views
        try:
            while True:
                yield
                if (step := buffer.item(STEP)) == RESET:
                    buffer[SUCCESSOR] = _state_index(simulator.reset(rng), "reset")
                    continue
                answer = simulator.step(step, buffer.item(STATE), tuple(actions.tolist()), rng)
                try:
                    paid, successor = answer
                    if np.size(paid) != len(rewards):
                        raise ValueError
                    rewards[:] = paid
                except (TypeError, ValueError):
                    raise InvalidGame(
                        f"the simulator's step must return ({len(rewards)} rewards, next state), not {answer!r}"
                    ) from None
                buffer[SUCCESSOR] = -1 if successor is None else _state_index(successor, "step")
        except GeneratorExit:
            raise
        except BaseException as failure:
            self.failure = failure
        yield


def _state_index(state: Any, method: str) -> int:
    if not isinstance(state, int | np.integer) or not 0 <= state < -UNANSWERED:
        raise InvalidGame(f"the simulator's {method} gave the state {state!r}; states are indices from 0")
    return int(state)
