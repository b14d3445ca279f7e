"""The payoffs of all subgame-perfect equilibria of a discounted game of two players, and automata that attain them."""
