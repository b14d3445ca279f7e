"""Games whose rewards are linear in named parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from markovgames.errors import InvalidInput, require_choice
from markovgames.model.game import Game
from markovgames.model.layer import Layer, make_layer
from markovgames.model.quantities import Quantity, check_quantity
from markovgames.model.runs import frozen
from markovgames.runtime.memory import require_memory


@dataclass(frozen=True, eq=False, repr=False, init=False)
class ParametricGame(Game):
    """A `Game` whose rewards are `fixed_rewards` plus each parameter times its feature.

    Attributes
    ----------
    fixed_rewards : ndarray, shape (rows, players)
    features : dict of ndarray, each of shape (rows, players)
    params : dict of float
        Under the same names.
    """

    fixed_rewards: np.ndarray
    features: dict[str, np.ndarray]
    params: dict[str, float]

    def __init__(
        self,
        layers: Sequence[Layer],
        *,
        fixed_rewards: np.ndarray,
        features: dict[str, np.ndarray],
        params: dict[str, float],
        **options: Any,
    ) -> None:
        super().__init__(layers, **options)
        vars(self).update(fixed_rewards=fixed_rewards, features=features, params=params)

    @staticmethod
    def from_features(
        game: Game, features: Mapping[str, Quantity], params: Mapping[str, float] | None = None
    ) -> "ParametricGame":
        """A game with each parameter times its feature added to the rewards.

        Parameters
        ----------
        game : Game
            If it is a `ParametricGame`, a feature replaces its term of the same name.
        features : dict
            For each parameter's name, an array of shape (rows, players), or a function of a state's label and the
            actions' labels that gives a number for each player. With one player, the last axis may be left out.
        params : dict or Series, optional
            The values, by default 0.
        """
        if not (isinstance(features, Mapping) and features and all(isinstance(name, str) for name in features)):
            raise InvalidInput("features must be a dictionary from one or more names to arrays or functions")
        values = dict.fromkeys(features, 0.0)
        for name, value in dict({} if params is None else params).items():
            require_choice("a parameter", name, features)
            if not (isinstance(value, Real) and isfinite(value)):
                raise InvalidInput(f"{name} must be a finite number, not {value!r}")
            values[name] = float(value)
        require_memory(4 * len(features) * game.rewards.nbytes, "these features", "use fewer, or a smaller game")
        fixed, tables = game.rewards, {name: _check_feature(game, name, each) for name, each in features.items()}
        if isinstance(game, ParametricGame):
            fixed, tables, values = game.fixed_rewards, game.features | tables, game.params | values
        rewards = sum((values[name] * table for name, table in tables.items()), fixed)
        return ParametricGame(
            [make_layer(game.spaces, rewards, game.transitions, terminating=game.can_terminate)],
            fixed_rewards=fixed,
            features=tables,
            params=values,
            discount=game.discount,
            horizon=game.horizon,
            initial=game.initial,
            estimated=game.estimated,
            objective_name=game.objective_name,
        )

    def at(self, params: Mapping[str, float] | None = None, /, **named: float) -> "ParametricGame":
        """The same game with other values of some parameters, given as a dictionary, a Series or keywords.

        Examples
        --------
        >>> from markovgames.games import bus_engines
        >>> bus_engines().at(replacement_cost=5).params["replacement_cost"]
        5.0
        """
        changes = dict({} if params is None else params) | named
        for name in changes:
            require_choice("a parameter", name, self.params)
        return self.from_features(self, {name: self.features[name] for name in changes}, changes) if changes else self


def _check_feature(game: Game, name: str, feature: Quantity) -> np.ndarray:
    table, shape = check_quantity(game, feature, f"the feature {name!r}")(np.arange(game.num_rows)), game.rewards.shape
    if table.shape != shape and (table.ndim, shape[1]) != (1, 1):
        raise InvalidInput(f"the feature {name!r} must have shape (rows, players) = {shape}, not {table.shape}")
    if not (is_finite := np.isfinite(table := table.reshape(shape))).all():
        row = int(is_finite.argmin()) // shape[1]
        raise InvalidInput(f"the feature {name!r} is not finite in {game.spaces.describe_row(row)}")
    return frozen(table)
