"""Other libraries' games, environments and policies, in and out."""

from markovgames.interop.environments import from_environment, from_gymnasium
from markovgames.interop.exports import to_gymnasium, to_pettingzoo
from markovgames.interop.mdptoolbox import from_mdptoolbox
from markovgames.interop.openspiel import from_openspiel
from markovgames.interop.policies import policy_from_function, policy_from_q
from markovgames.interop.prism import from_prism
from markovgames.interop.quantecon import from_quantecon, policy_from_quantecon
from markovgames.interop.sgamesolver import from_sgamesolver, policy_from_sgamesolver
from markovgames.simulation.environments.simulator import ForeignSimulator

__all__ = [
    "ForeignSimulator",
    "from_environment",
    "from_gymnasium",
    "from_mdptoolbox",
    "from_openspiel",
    "from_prism",
    "from_quantecon",
    "from_sgamesolver",
    "policy_from_function",
    "policy_from_q",
    "policy_from_quantecon",
    "policy_from_sgamesolver",
    "to_gymnasium",
    "to_pettingzoo",
]
