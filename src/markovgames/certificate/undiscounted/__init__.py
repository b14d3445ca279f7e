"""The certificate for total reward in games with cycles, and for average reward."""
