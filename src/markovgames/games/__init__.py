"""The gallery. Each function builds a labelled `Game`, or an `Industry`; `GALLERY` lists them by name."""

from typing import Any

from markovgames.games.big_match import big_match
from markovgames.games.board import Board, BoardGame
from markovgames.games.calvano import calvano, calvano_prices
from markovgames.games.chains import forest, gambler, river_swim
from markovgames.games.congestion import congestion, congestion_simulator
from markovgames.games.empirical import bus_engines, entry_duopoly, entry_exit
from markovgames.games.fishery import fishery
from markovgames.games.grids import grid_crossing, grid_meeting
from markovgames.games.locks import combination_lock
from markovgames.games.maskin_tirole import maskin_tirole
from markovgames.games.matrix import (
    MATRIX_GAMES,
    battle_of_the_sexes,
    chicken,
    matching_pennies,
    prisoners_dilemma,
    rock_paper_scissors,
    shapley,
    stag_hunt,
)
from markovgames.games.nosde import nosde
from markovgames.games.oligopoly import oligopoly
from markovgames.games.pakes_mcguire import pakes_mcguire
from markovgames.games.patrol import patrol
from markovgames.games.pig import pig
from markovgames.games.random_games import random_game
from markovgames.games.repeated import repeated
from markovgames.games.soccer import soccer

GALLERY: dict[str, Any] = {
    game.__name__: game
    for game in (
        *MATRIX_GAMES.values(),
        repeated,
        nosde,
        big_match,
        calvano,
        maskin_tirole,
        oligopoly,
        pakes_mcguire,
        bus_engines,
        entry_exit,
        entry_duopoly,
        fishery,
        congestion,
        grid_crossing,
        grid_meeting,
        patrol,
        soccer,
        pig,
        gambler,
        combination_lock,
        forest,
        river_swim,
        random_game,
    )
}

__all__ = [
    "GALLERY",
    "Board",
    "BoardGame",
    "battle_of_the_sexes",
    "big_match",
    "bus_engines",
    "calvano",
    "calvano_prices",
    "chicken",
    "combination_lock",
    "congestion",
    "congestion_simulator",
    "entry_duopoly",
    "entry_exit",
    "fishery",
    "forest",
    "gambler",
    "grid_crossing",
    "grid_meeting",
    "maskin_tirole",
    "matching_pennies",
    "nosde",
    "oligopoly",
    "pakes_mcguire",
    "patrol",
    "pig",
    "prisoners_dilemma",
    "random_game",
    "repeated",
    "river_swim",
    "rock_paper_scissors",
    "shapley",
    "soccer",
    "stag_hunt",
]
