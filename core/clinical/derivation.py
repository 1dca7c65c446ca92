"""Derives statuses, grade and subtype from the values as reported. Every way in goes through these rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from core.clinical.field_spec import FieldValue, FieldValues
from core.clinical.pathology import (
    GRADE_COMPONENTS,
    derive_grade,
    derive_her2_status,
    derive_hr_status,
    derive_receptor_status,
    derive_subtype,
    is_her2_discordant,
)
from core.clinical.staging import derive_node_status

type FieldColumns = dict[str, list[FieldValue]]
"""One list a field, with one value a patient."""


@dataclass(frozen=True)
class Derivation:
    """`target` may be stated directly. Where `sources` settle it, they take precedence."""

    target: str
    sources: tuple[str, ...]
    compute: Callable[..., FieldValue]
    must_agree: bool = True
    """Whether a stated value that contradicts the sources is a conflict."""

    def compute_from(self, values: Mapping[str, Any]) -> FieldValue:
        return self.compute(*map(values.get, self.sources))

    def resolve_target(self, stated: FieldValue, *source_values: Any) -> FieldValue:
        computed = self.compute(*source_values)
        if self.target == "subtype" or (self.target == "her2" and is_her2_discordant(*source_values)):
            return computed
        return stated if computed is None or (computed == "pending" and stated) else computed


# In dependency order.
DERIVATIONS = (
    Derivation("node_status", ("cn",), derive_node_status),
    Derivation("er", ("er_percent", "er_percent_range", "er_allred"), derive_receptor_status),
    Derivation("pr", ("pr_percent", "pr_percent_range", "pr_allred"), derive_receptor_status),
    Derivation("hr", ("er", "pr"), derive_hr_status),
    Derivation("her2", ("her2_ihc", "her2_ish"), derive_her2_status),
    Derivation("grade", GRADE_COMPONENTS, derive_grade, must_agree=False),
    Derivation("subtype", ("er", "pr", "her2", "hr"), derive_subtype, must_agree=False),
)


def derive_values(values: Mapping[str, FieldValue]) -> FieldValues:
    """Return one patient's `values` with the derived fields set."""
    derived = dict(values)
    for rule in DERIVATIONS:
        derived[rule.target] = rule.resolve_target(derived.get(rule.target), *map(derived.get, rule.sources))
    return derived


def derive_columns(columns: FieldColumns) -> FieldColumns:
    """`derive_values` for every patient. `columns` must hold every field."""
    derived = dict(columns)
    for rule in DERIVATIONS:
        inputs = [derived[name] for name in (rule.target, *rule.sources)]
        derived[rule.target] = list(map(cache(rule.resolve_target), *inputs, strict=True))
    return derived


def select_reported_values(values: Mapping[str, FieldValue]) -> FieldValues:
    """The known values, less those that follow from the others. The inverse of `derive_values`."""
    reported: FieldValues = {name: value for name, value in values.items() if value is not None and name != "subtype"}
    for rule in DERIVATIONS:
        if rule.target in reported and reported[rule.target] == rule.compute_from(values):
            del reported[rule.target]
    return reported
