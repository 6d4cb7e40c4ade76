"""The modem families that Celltune can drive."""

import re

from celltune.modem.families.family import Family
from celltune.modem.families.neul import BC95, SARA_N2

FAMILIES = (SARA_N2, BC95)

# Spells the standard's commands for advice about other modules. The driver never uses it.
_STANDARD = Family(name="generic", model_pattern="")


def recognise(text: str) -> tuple[Family, str] | None:
    """The family and the model that `text` names."""
    for family in FAMILIES:
        if match := re.search(family.model_pattern, text, re.IGNORECASE):
            return family, match[0]
    return None


def family_of(module: str) -> Family:
    found = recognise(module)
    return found[0] if found else _STANDARD
