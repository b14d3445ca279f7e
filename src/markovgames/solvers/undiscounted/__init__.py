"""Total reward in games with cycles, and average reward."""
