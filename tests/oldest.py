"""Print pip constraints for the oldest version of each library that pyproject.toml admits."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in requirements:
            if ">=" in requirement:
                print(requirement.replace(">=", "=="))
