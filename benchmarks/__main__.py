"""Run every benchmark, or those named. Each is a module of `benchmarks.suites` with a function `run(seed)`."""

import argparse
import pkgutil
import secrets
from importlib import import_module

from benchmarks import suites


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(names))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="by default, a fresh one")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"unknown suites {sorted(unknown)}; choose from {', '.join(names)}")

    print(f"seed {arguments.seed}")
    for name in arguments.suites or names:
        suite = import_module(f"benchmarks.suites.{name}")
        print(f"\n## {name}: {suite.__doc__.splitlines()[0]}\n", flush=True)
        suite.run(arguments.seed)


if __name__ == "__main__":
    main()
