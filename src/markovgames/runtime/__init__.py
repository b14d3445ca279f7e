"""What every layer needs of the machine: compilation, threads, memory, time and progress."""
