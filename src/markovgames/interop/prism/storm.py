"""Having Storm build a PRISM or JANI model. Storm solves nothing."""

import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from markovgames.errors import InvalidGame, InvalidInput
from markovgames.formats.text import read_text
from markovgames.formats.umb.read import Model, read_umb
from markovgames.interop.prism.properties import SUPPORTED, parse_property
from markovgames.runtime.extras import require_extra

Constants = str | Mapping[str, float | bool]

_PRISM_TYPE = re.compile(
    r"^\s*(ctmc|stochastic|ctmdp|ma|pomdp|popta|pta|csg|tptg|lts|idtmc|imdp|ipomdp)\b", re.MULTILINE
)
_JANI_TYPE = re.compile(r'"type"\s*:\s*"(ctmc|ctmdp|ma|pomdp|ta|pta|sta|ha|pha|sha|lts)"')


def build(path: Path, text: str, constants: Constants) -> tuple[Model, str]:
    """The model as far as the property needs it, and the property in Storm's own spelling."""
    storm, is_jani = require_extra("stormpy", "prism"), path.suffix.lower() == ".jani"
    with path.open("rb") as file:
        source = read_text(file)
    if other := (_JANI_TYPE if is_jani else _PRISM_TYPE).search(source):
        raise InvalidGame(f"{path}: models of type {other[1]} are not supported, only dtmc, mdp and smg")
    if not isinstance(constants, str):
        constants = ",".join(f"{name}={str(value).lower()}" for name, value in constants.items())
    level = storm.developer.get_log_level()
    storm.developer.set_log_level(storm.developer.LogLevel.OFF)  # Storm would print each error as well as raise it
    try:
        with TemporaryDirectory() as folder:
            copy, out = Path(folder, path.name), Path(folder, "built.umb")
            copy.write_text(source, encoding="utf-8")
            spelling = _export(storm, copy, is_jani, text, constants.replace(" ", ""), out)
            with out.open("rb") as file:
                return read_umb(file), spelling
    except (RuntimeError, storm.exceptions.StormError) as cause:
        message = re.sub(r"^\w+Exception: ", "", str(cause)).replace(str(copy), str(path))
        raise InvalidGame(f"{path}: Storm says: {message.strip()}") from None
    finally:
        storm.developer.set_log_level(level)


def _export(storm: Any, path: Path, is_jani: bool, text: str, constants: str, out: Path) -> str:
    model, listed = storm.parse_jani_model(path) if is_jani else (storm.parse_prism_program(path), [])
    properties = [each for each in listed if each.get_name() == text]
    if not properties and "[" not in text:
        known = f"the file's are {', '.join(each.get_name() for each in listed)}" if listed else SUPPORTED
        raise InvalidInput(f"there is no property {text!r}; {known}")
    if len(properties := properties or storm.parse_properties(text, model)) != 1:
        raise InvalidInput(f"give one property, not {len(properties)}")
    model, properties = storm.instantiate_constants(model, constants, properties)
    if missing := [each.name for each in model.constants if not each.defined]:
        raise InvalidInput(f"the model needs values for {', '.join(missing)}; give constants like {missing[0]}=2")
    spelling = str(properties[0].get_raw_formula())
    parse_property(spelling, re.findall(r"\([^()\[\]]*\)", spelling))  # refuse before the work of building
    formula = properties[0].get_raw_formula()
    formula = formula.subformula if isinstance(formula, storm.logic.GameFormula) else formula  # so that targets absorb
    options = storm.BuilderOptions([formula], storm.developer.SymbolicModelDescription(model))
    options.set_build_state_valuations()
    options.set_build_choice_labels()
    export = storm.io.UmbExportOptions()
    export.compression = storm.io.CompressionMode.NO_COMPRESSION
    storm.io.export_to_umb(storm.build_model(model, options=options), out, options=export)
    return spelling
