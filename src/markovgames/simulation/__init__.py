"""Playing games: tables, simulators and other libraries' environments."""
