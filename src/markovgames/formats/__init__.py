"""Games and policies in files."""
