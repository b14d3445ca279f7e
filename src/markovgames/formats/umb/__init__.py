"""The Unified Markov Binary format of Storm and PRISM: a tar archive of `index.json` and little-endian arrays."""

# What the format has no place for, such as the discount, is in a member of this name, which other tools pass over.
EXTRAS = "markovgames.json"
