"""Target-leakage checks that decide which of a cohort's columns may be predictors.

Names and values can reveal leakage, but only the user knows when a column was measured. Radiomic features are
therefore allowed by default, other columns need confirmation, those that may be from a later scan need it by name,
and some are always rejected.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from core.clinical import FIELD_SPECS, LATER_VISITS, Availability, Visit
from core.clinical.feature_blocks import is_radiomic_name, normalize_feature_name
from core.clinical.patient_table import PatientTable
from core.clinical.visits import STAGE3_FIELDS
from core.metrics.classification import compute_auc
from core.sequential.model.recipes import RECIPES
from core.sequential.training.leakage.time_points import TimeMarker, Timing, find_time_markers, split_words
from core.system.arrays import FloatArray, IntArray
from core.system.errors import InputError
from core.system.messages import format_list


class _NameCategory(Enum):
    AFTER_TREATMENT = auto()
    PATHOLOGY = auto()
    LABEL = auto()
    IDENTIFIER = auto()


def _compile_word_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b({pattern})\b")


_REJECTED_NAMES = {
    _NameCategory.AFTER_TREATMENT: _compile_word_pattern(
        r"pcr|rcb\w*|yp[tnm]\w*|outcome|respon\w+|residual|inter ?reg\w*|follow ?up|surgery|miller|payne"
        r"|(pre|post) ?(surg\w*|op)|post ?(nac|nat|nact|treat\w*|chemo\w*)|mid ?treat\w*|cycle ?\d|\d+dac"
        r"|rfs|d?dfs|efs|pfs|os|surv\w*|sstat|recur\w*|relapse\w*|death|dead|died|alive|vital"
        r"|post(?! ?(con(trast)?|gad\w*|gd|inj\w*|meno\w*|\d+)\b)|after(?! (contrast|injection))|delta\w*"
        r"|(post|after|mid|during|end ?of) ?(nac\w*|nast?|nst|neoadj\w*|therapy|treat\w*|chemo\w*|tx|rx)|eot|interim"
        r"|trg|regression ?(grade|score)|sataloff|chevall?ier"
    ),
    _NameCategory.PATHOLOGY: _compile_word_pattern(
        r"patholog\w*|path ?(size|stage|[tnm])|p ?(stage|tnm)|lvi|^p[tnm]( ?(stage|category|size|\d\w*))?(?= \|)"
    ),
}
# Of the names that are from after treatment began, these are results of surgery or follow-up.
_SURGICAL_NAME = _compile_word_pattern(
    r"pcr|rcb\w*|yp[tnm]\w*|outcome|miller|payne|trg|regression ?(grade|score)|sataloff|chevall?ier|post ?(surg\w*|op)"
    r"|rfs|d?dfs|efs|pfs|os|surv\w*|sstat|recur\w*|relapse\w*|death|dead|died|alive|vital|(?<!pre )(?<!before )surgery"
    r"|follow ?up|(?<!mri )(?<!imaging )(?<!radiologic )(?<!clinical )(respon\w+|residual)"
)
_VISIT_PREFIX = re.compile(f"({'|'.join(LATER_VISITS)})_", re.IGNORECASE)
_BIOPSY_NAME = _compile_word_pattern(
    r"er|pg?r|hr|ar|her ?2\w*|erbb2|esr1|ki ?67|mib ?1|[si]?tils?|allred|grade|subtype|pd ?l ?1|cellularity|tnbc"
    r"|biopsy|ihc|f?ish|h ?score|mito\w+|cd ?\d+|foxp3|t?p53|pik3ca|egfr|hrd|cps|androgen|o?estrogen|progesterone"
    r"|oncotype\w*|mamma ?print|blue ?print|pam ?50|prosigna|endo ?predict"
)
# These words also occur inside radiomic names, as in original_glcm_Id.
_REJECTED_UNLESS_RADIOMIC = {
    _NameCategory.LABEL: _compile_word_pattern(r"target|label|class|^y(?= \|)|truth|event|censor\w*"),
    _NameCategory.IDENTIFIER: _compile_word_pattern(
        r"(?<!race )id|uid|mrn|accession|fold|split|date|dob"
        r"|(patient|case|subject|study|record|row) ?(id|no|nr|number)"
    ),
}
_REJECTION_TEXTS = {
    _NameCategory.AFTER_TREATMENT: "it was recorded after treatment began",
    _NameCategory.PATHOLOGY: "it comes from pathology",
    _NameCategory.LABEL: "its name marks it as a label",
    _NameCategory.IDENTIFIER: "it identifies the patient or the record",
}
_LATER_SCAN_TEXT = "it comes from a scan after baseline"
_TARGET_LABELS = {
    "outcome": "the outcome",
    "pcr": "pCR",
    "hr": "hormone-receptor status from the biopsy",
    **{name: f"{FIELD_SPECS[name].label} from the biopsy" for name in ("er", "pr", "her2", "grade")},
}
_VOLUME = "volume_ml"
_MAX_LEVELS = 12
_MIN_COMPARED_ROWS = 30
_MIN_ROWS_PER_GROUP = 10
_MAX_PROXY_ERROR_RATIO = 0.1
"""A column is a proxy for a target if it leaves at most this proportion of the majority-class errors."""
_LEAKAGE_AUC = 0.995


@dataclass(frozen=True)
class PredictorSelection:
    features: tuple[str, ...]
    withheld_fields: tuple[str, ...] = ()
    """Stage 1 fields, such as cn, that this site records only after the biopsy."""
    biopsy_columns: tuple[str, ...] = ()
    """Columns outside the schema that only stage 2 uses."""
    on_treatment_columns: tuple[tuple[str, Visit], ...] = ()
    """Columns outside the schema that only stage 3 uses, each with its visit."""

    def apply(self, table: PatientTable) -> PatientTable:
        """Return `table` with the withheld fields unknown."""
        fields = table.fields.copy()
        derived = ["node_status"] if "cn" in self.withheld_fields else []
        fields.loc[:, [*self.withheld_fields, *derived]] = np.nan
        table = replace(table, fields=fields)
        return _add_volume_feature(table) if _VOLUME in (*self.features, *self.biopsy_columns) else table


@dataclass(frozen=True)
class ColumnReview:
    radiomic: tuple[str, ...]
    """Columns named like the output of radiomics software."""
    unconfirmed: tuple[str, ...]
    ambiguous: dict[str, str]
    """For each column that may be from a later scan, the part of its name that suggests so."""
    biopsy: tuple[str, ...]
    """Columns named like a biopsy result. Only stage 2 can use them."""
    rejected: dict[str, str]
    """The reason for each column that can never be a predictor."""
    fields: tuple[str, ...]
    """The stage 1 fields that the cohort records."""
    on_treatment: tuple[str, ...] = ()
    """The columns that stage 3 may use, whether or not the first two stages reject them."""
    scan_headers: tuple[str, ...] = ()
    """The columns that were read as a later size or volume, which stage 3 uses unasked."""

    def select_predictors(
        self,
        before_biopsy: Sequence[str] = (),
        after_biopsy: Sequence[str] = (),
        from_biopsy: Sequence[str] = (),
        on_treatment: Sequence[str] = (),
    ) -> PredictorSelection:
        """Select the radiomic columns and `before_biopsy`, except `after_biopsy`, and `from_biopsy` for stage 2.

        Each takes names or glob patterns. A pattern selects an ambiguous column only if it spells out the marker.
        `on_treatment` is passed to `assign_visits`, and its columns are withheld from the first two stages.
        """
        self.require_allowed(before_biopsy)
        self.require_allowed(from_biopsy, stage=2)
        confirmed, withheld = self._match_confirmed(before_biopsy), set(self._match_columns(after_biopsy))
        visits = self.assign_visits(on_treatment)
        withheld |= visits.keys()
        biopsy_columns = self._match_confirmed(from_biopsy) - visits.keys()
        optional = (*self.unconfirmed, *self.ambiguous)
        features = (*self.radiomic, *(name for name in optional if name in confirmed))
        return PredictorSelection(
            tuple(name for name in features if name not in withheld | biopsy_columns),
            tuple(name for name in self.fields if name in withheld),
            tuple(name for name in (*self.biopsy, *optional, *self.radiomic) if name in biopsy_columns),
            tuple(visits.items()),
        )

    def assign_visits(self, declarations: Sequence[str]) -> dict[str, Visit]:
        """Return the visit of each column that a declaration, "PATTERN=VISIT", matches.

        Without "=VISIT", a column's prefix, as in early_ctdna, gives the visit. The default is mid-treatment.
        """
        visits = {}
        for declaration in declarations:
            pattern, _, visit = declaration.rpartition("=") if "=" in declaration else (declaration, "", "")
            if visit and visit not in LATER_VISITS:
                raise InputError(f'"{visit}" is not a visit during treatment. Choose from {", ".join(LATER_VISITS)}.')
            if pattern in self.scan_headers:
                continue
            self.require_allowed([pattern], stage=3)
            if not (names := [name for name in self._match_columns([pattern]) if name in self.on_treatment]):
                raise InputError(f'"{pattern}" matches no column that stage 3 can use.')
            for name in names:
                prefix = _VISIT_PREFIX.match(name)
                visits[name] = Visit(visit or (prefix[1].lower() if prefix else Visit.MID))
        return visits

    def require_allowed(self, names: Sequence[str], stage: int = 1) -> None:
        requested = set(map(normalize_feature_name, names))
        for column, reason in self.rejected.items():
            if normalize_feature_name(column) in requested and not (stage == 3 and column in self.on_treatment):
                raise InputError(f"{column} cannot be a predictor: {reason}.")
        for column in self.biopsy if stage == 1 else ():
            if normalize_feature_name(column) in requested:
                raise InputError(f"{column} comes from the biopsy, so only stage 2 can use it: give --from-biopsy.")

    def describe_exclusions(self, used_columns: Sequence[str]) -> list[str]:
        """Return notes on the columns that are not in `used_columns`."""
        used = set(used_columns)
        notes = [
            f"Column {name} is never a predictor: {reason}."
            for name, reason in self._list_other_rejections()
            if name not in used
        ]
        later_scans = [name for name, reason in self.rejected.items() if reason == _LATER_SCAN_TEXT]
        for text, columns in (
            ("Never predictors, since they come from a scan after baseline", later_scans),
            ("Not used, since they may come from a later scan (confirm them by name)", self.ambiguous),
            ("Not used, since not confirmed as known before the biopsy", self.unconfirmed),
            ("Not used, since not chosen as biopsy results for stage 2", self.biopsy),
        ):
            if unused := [name for name in columns if name not in used]:
                notes.append(f"{text}: {format_list(unused)}.")
        return notes

    def describe_missing_confirmation(self) -> str | None:
        """Return how to confirm a feature column, or None if the table has none that can be confirmed."""
        sentences = []
        if self.unconfirmed:
            sentences.append(
                f"No feature column is confirmed as known before the biopsy ({format_list(list(self.unconfirmed))}). "
                "Name each one that is with --before-biopsy."
            )
        if self.ambiguous:
            name, marker = next(iter(self.ambiguous.items()))
            pattern = f"{name[: len(marker) + 1]}*" if split_words(name).startswith(f"{marker} ") else name
            sentences.append(
                f'In {name}, "{marker.upper()}" may mean a later scan, or an MRI sequence or phase at baseline. '
                f"If it is from before treatment, confirm it with --before-biopsy '{pattern}'."
            )
        return " ".join(sentences) or None

    def _list_other_rejections(self) -> list[tuple[str, str]]:
        return [(name, reason) for name, reason in self.rejected.items() if reason != _LATER_SCAN_TEXT]

    def _match_confirmed(self, patterns: Sequence[str]) -> set[str]:
        return {
            name
            for pattern in patterns
            for name in self._match_columns([pattern])
            if name not in self.ambiguous
            or self.ambiguous[name].replace(" ", "") in split_words(pattern).replace(" ", "")
        }

    def _match_columns(self, patterns: Sequence[str]) -> Iterator[str]:
        columns = (*self.radiomic, *self.unconfirmed, *self.ambiguous, *self.biopsy, *self.fields, *self.rejected)
        for pattern in patterns:
            # Brackets are common in headers, so only * and ? are special.
            glob = pattern.casefold().replace("[", "[[]")
            matches = [name for name in columns if fnmatchcase(name.casefold(), glob)]
            if not matches:
                raise InputError(f'No numeric column or stage 1 field matches "{pattern}".')
            yield from matches


def review_columns(table: PatientTable) -> ColumnReview:
    table = _add_volume_feature(table)
    names, targets = list(table.features.columns), _encode_targets(table.fields)
    # A baseline column that was read as a field, such as LD_T0, is still a sibling.
    markers = find_time_markers([*names, *table.roles, *table.unused])
    biopsy_names = {name for name in names if _BIOPSY_NAME.search(_list_words(name))}
    later_names = {
        name for spec in table.block_rows if spec.availability is Availability.ON_TREATMENT for name in spec.columns
    }
    rejected, on_treatment = {}, []
    for name, values in zip(names, table.features.to_numpy(float).T, strict=True):
        # A biopsy result may repeat another, since stage 1 never sees it.
        checked = {key: targets[key] for key in ("outcome", "pcr")} if name in biopsy_names else targets
        is_later = name in later_names or bool(_VISIT_PREFIX.match(name) and is_radiomic_name(name))
        value_reason = _check_values(values, checked)
        if reason := _check_name(name, markers.get(name)) or (_LATER_SCAN_TEXT if is_later else value_reason):
            rejected[name] = reason
        if not value_reason and (not reason or _may_precede_surgery(name)):
            on_treatment.append(name)
    candidates = [name for name in names if name not in rejected and name not in biopsy_names]
    return ColumnReview(
        radiomic=tuple(name for name in candidates if name not in markers and is_radiomic_name(name)),
        unconfirmed=tuple(name for name in candidates if name not in markers and not is_radiomic_name(name)),
        ambiguous={name: markers[name].text for name in candidates if name in markers},
        biopsy=tuple(name for name in names if name in biopsy_names and name not in rejected),
        rejected=rejected,
        fields=tuple(name for name in RECIPES["radiomics"].stage1_fields if table.fields[name].notna().any()),
        on_treatment=tuple(on_treatment),
        scan_headers=tuple(header for header, role in table.roles.items() if role in STAGE3_FIELDS and role != _VOLUME),
    )


def find_outcome_warnings(table: PatientTable) -> list[str]:
    """Warn if the outcome duplicates a biopsy result, as the label of a public feature table often does."""
    targets = _encode_targets(table.fields)
    outcome = targets.pop("outcome")
    is_known = outcome >= 0
    if outcome.max(initial=0) >= _MAX_LEVELS:
        return []
    return [
        f"The outcome almost exactly repeats {_TARGET_LABELS[name]}. Check that it is the response to treatment."
        for name, target in targets.items()
        if name != "pcr" and _is_proxy_for(outcome[is_known], target[is_known])
    ][:1]


def _add_volume_feature(table: PatientTable) -> PatientTable:
    """No recipe has a term for the baseline volume, but a site can confirm it like any other numeric column."""
    if table.roles.get(_VOLUME) != _VOLUME:
        return table
    return replace(table, features=table.features.assign(**{_VOLUME: table.fields[_VOLUME]}))


def _list_words(name: str) -> str:
    """Return `name` split at punctuation, then " | ", then `name` also split at camel-case boundaries."""
    return f"{split_words(name)} | {split_words(name, at_case_changes=True)}"


def _check_name(name: str, marker: TimeMarker | None) -> str | None:
    """Return the reason to reject a column with this name, if any."""
    words = _list_words(name)
    patterns = _REJECTED_NAMES if is_radiomic_name(name) else _REJECTED_NAMES | _REJECTED_UNLESS_RADIOMIC
    for category, pattern in patterns.items():
        if pattern.search(words):
            return _REJECTION_TEXTS[category]
    return _LATER_SCAN_TEXT if marker and marker.timing is Timing.LATER else None


def _may_precede_surgery(name: str) -> bool:
    patterns = [_SURGICAL_NAME, _REJECTED_NAMES[_NameCategory.PATHOLOGY]]
    if not is_radiomic_name(name):
        patterns += _REJECTED_UNLESS_RADIOMIC.values()
    return not any(pattern.search(_list_words(name)) for pattern in patterns)


def _encode_targets(fields: pd.DataFrame) -> dict[str, IntArray]:
    """Return the outcome and the biopsy results as codes, with -1 for unknown. Keys are those of _TARGET_LABELS."""
    outcome, subtype = fields["outcome"], fields["subtype"]
    targets = {
        "outcome": outcome,
        "pcr": (outcome == "pcr").where(outcome.notna()),
        "hr": subtype.str.startswith("HR+").where(subtype.notna()),
        **{name: fields[name] for name in ("er", "pr", "her2", "grade")},
    }
    return {name: pd.factorize(values)[0] for name, values in targets.items()}


def _check_values(values: FloatArray, targets: dict[str, IntArray]) -> str | None:
    """Return the reason to reject a column with these values, if any."""
    is_known = ~np.isnan(values)
    levels, codes = np.unique(values[is_known], return_inverse=True)
    if len(codes) < _MIN_COMPARED_ROWS or len(levels) < 2:
        return None
    if len(levels) == len(codes) and (np.diff(values[is_known]) == 1).mean() > 0.5:
        return "it numbers the rows"
    if len(levels) <= min(_MAX_LEVELS, len(codes) // 5):
        for name, target in targets.items():
            if _is_proxy_for(codes, target[is_known]):
                return f"its values give away {_TARGET_LABELS[name]}"
    outcome = targets["outcome"][is_known]
    for label in range(outcome.max() + 1):
        y_true = outcome[outcome >= 0] == label
        has_both_groups = min(y_true.sum(), (~y_true).sum()) >= _MIN_ROWS_PER_GROUP
        if has_both_groups and abs(compute_auc(y_true, values[is_known][outcome >= 0]) - 0.5) >= _LEAKAGE_AUC - 0.5:
            return "its values give away the outcome"
    return None


def _is_proxy_for(codes: IntArray, target: IntArray) -> bool:
    codes, target = codes[target >= 0], target[target >= 0]
    counts = np.zeros((_MAX_LEVELS, target.max(initial=0) + 1))
    np.add.at(counts, (codes, target), 1)
    majority_errors = len(target) - counts.sum(axis=0).max()
    errors = len(target) - counts.max(axis=1).sum()
    return bool(majority_errors >= _MIN_ROWS_PER_GROUP and errors <= _MAX_PROXY_ERROR_RATIO * majority_errors)
