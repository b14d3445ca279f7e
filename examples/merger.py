"""What do consumers lose when the leading firm buys the smallest and closes its brand?"""

import pandas as pd

import markovgames as mg


def main(before=(7, 6, 5), after=(7, 6, 0)):
    game = mg.games.pakes_mcguire(firms=3)
    policy = (solution := mg.solve(game, "nash", stationary=True)).policy
    starts = {"no merger": before, "merger": after}

    surplus = game.quantities["consumer_surplus"]
    table = pd.DataFrame(
        {
            name: {
                "surplus if nothing ever changed": surplus[game.index(start)] / (1 - game.discount),
                "surplus with entry and investment": mg.analysis.discounted_sum(game, policy, surplus, start=start),
                "value of the two merging firms": solution.at(start).query("level > 0")["value"].drop(start[1]).sum(),
                "value of the outsider": solution.at(start)["value"].iloc[1],
            }
            for name, start in starts.items()
        }
    )
    table["change"] = table["merger"] - table["no merger"]
    print(table.round(3), end="\n\n")

    paths = {name: mg.analysis.expected_path(game, policy, 41, start=start) for name, start in starts.items()}
    print(
        pd.concat({name: path[["firms", "hhi", "consumer_surplus"]] for name, path in paths.items()}, axis=1)[
            ::5
        ].round(3)
    )
    return table


if __name__ == "__main__":
    main()
