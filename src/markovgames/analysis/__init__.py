"""What happens when a policy is played: simulated panels, expected paths, and discounted and long-run means."""

from markovgames.analysis.industry import industry_statistics, market_structures
from markovgames.analysis.means import discounted_mean, discounted_sum, long_run_distribution, long_run_mean
from markovgames.analysis.panels import simulate
from markovgames.analysis.paths import deviation_path, expected_path
from markovgames.analysis.shocks import expected_shocks

__all__ = [
    "deviation_path",
    "discounted_mean",
    "discounted_sum",
    "expected_path",
    "expected_shocks",
    "industry_statistics",
    "long_run_distribution",
    "long_run_mean",
    "market_structures",
    "simulate",
]
