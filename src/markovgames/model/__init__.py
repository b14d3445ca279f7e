"""Games, policies and their labels."""
