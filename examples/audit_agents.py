"""Did my agents learn an equilibrium? Train through the PettingZoo interface, and certify."""

import numpy as np

import markovgames as mg


def train(env, steps, discount, seed=0):
    """Independent Q-learning. It stands for your own training code, and sees only the environment."""
    rng = np.random.default_rng(seed)
    tables = {
        agent: np.zeros((env.observation_space(agent).n, env.action_space(agent).n)) for agent in env.possible_agents
    }
    seen, _ = env.reset(seed=seed)
    for step in range(steps):
        exploration, rate = 1 - 0.9 * step / steps, 0.3 * (1 - 0.9 * step / steps)
        actions = {
            agent: rng.integers(table.shape[1]) if rng.random() < exploration else table[seen[agent]].argmax()
            for agent, table in tables.items()
        }
        after, rewards, ended, _, _ = env.step(actions)
        for agent, table in tables.items():
            target = rewards[agent] + (0 if ended[agent] else discount * table[after[agent]].max())
            table[seen[agent], actions[agent]] += rate * (target - table[seen[agent], actions[agent]])
        seen = after if env.agents else env.reset()[0]
    return tables


def main(steps=100_000):
    game = mg.games.grid_crossing()
    tables = train(mg.interop.to_pettingzoo(game), steps, game.discount[0])
    certificate = mg.certify(game, mg.interop.policy_from_q(game, tables, play="greedy"), "nash")
    print(certificate, mg.report.verdict(certificate), sep="\n\n")
    return certificate


if __name__ == "__main__":
    main()
