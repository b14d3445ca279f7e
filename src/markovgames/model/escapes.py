"""Keeping users' text harmless. The command line imports this at start, so it imports nothing."""


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that it cannot drive a terminal or break a picture."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
