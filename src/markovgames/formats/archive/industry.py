"""An industry and its policies in our own container."""

from os import PathLike

import numpy as np

from markovgames.errors import InvalidPolicy
from markovgames.formats.archive.container import Archive, read_archive, write_archive
from markovgames.industry.model import Industry
from markovgames.industry.policy import IndustryPolicy
from markovgames.industry.structures import check_size, make_structures
from markovgames.model.labels import plain_label


def write_industry(industry: Industry, path: str | PathLike[str]) -> None:
    arrays = {"profits": industry.profits} | ({} if industry.sales is None else {"sales": industry.sales})
    arrays |= {f"quantity{number}": table for number, table in enumerate(industry.quantities.values())}
    for number, (cost, transitions) in enumerate((industry.actions or {}).values()):
        arrays |= {f"cost{number}": cost, f"transitions{number}": transitions}
    names = {"actions": list(industry.actions or ()), "quantities": list(industry.quantities)}
    write_archive(path, "industry", None, {"settings": industry.settings, **names}, arrays)


def read_industry(archive: Archive) -> Industry:
    header = archive.header
    actions = {
        plain_label(label): (archive.array(f"cost{k}", np.float64), archive.array(f"transitions{k}", np.float64, 2))
        for k, label in enumerate(header["actions"])
    }
    return Industry(
        archive.array("profits", np.float64, 2),
        actions=actions or None,
        sales=archive.array("sales", np.float64, 2) if archive.has("sales") else None,
        quantities={name: archive.array(f"quantity{k}", np.float64) for k, name in enumerate(header["quantities"])},
        **header["settings"],
    )


def write_industry_policy(policy: IndustryPolicy, path: str | PathLike[str]) -> None:
    arrays = {"choices": policy.choices, "stay": policy.stay} | (
        {} if policy.guess is None else {"value": policy.guess}
    )
    header = {"firms": policy.firms, "levels": policy.levels, "actions": policy.labels}
    write_archive(path, "policy of an industry", None, header, arrays)


def load_industry_policy(path: str | PathLike[str], industry: Industry) -> IndustryPolicy:
    with read_archive(path, ("policy of an industry",), InvalidPolicy) as archive:
        policy = read_industry_policy(archive)
        policy.require_fit(industry)
        return policy


def read_industry_policy(archive: Archive) -> IndustryPolicy:
    header, choices = archive.header, archive.array("choices", np.float64, 3)
    return IndustryPolicy.from_tables(
        make_structures(*check_size(header["firms"], header["levels"])),
        header["actions"] and tuple(header["actions"]),
        choices if header["actions"] else choices.squeeze(2),
        archive.array("stay", np.float64, 2),
        archive.array("value", np.float64, 2) if archive.has("value") else None,
    )
