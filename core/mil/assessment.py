"""A slide model's result for one slide or patient. `core.reports.slides.assessment` formats it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from core.metrics.intervals import Estimate
from core.slides.feature_files import FeatureHeader


@dataclass(frozen=True)
class DemoModel:
    """The model has no calibration and only scores tiles."""


@dataclass(frozen=True)
class TooFewTiles:
    tile_count: int
    min_tile_count: int


@dataclass(frozen=True)
class OutOfDistribution:
    """The features are too far from the training data."""


@dataclass(frozen=True)
class InvalidInput:
    """A file could not be read, or does not match the model."""

    message: str


@dataclass(frozen=True)
class ChanceLevelAuc:
    """The 95% interval of the model's out-of-fold AUC is not above 0.5."""

    auc: Estimate


@dataclass(frozen=True)
class SmallCalibrationSet:
    """A class has too few calibration patients to be excluded at the requested epsilon."""

    class_name: str
    patient_count: int


@dataclass(frozen=True)
class UnverifiedFeatureSource:
    """The features or the model do not record their encoder and scale."""


@dataclass(frozen=True)
class ColourProfileMismatch:
    """The model or the features are from release 0.1.0, which ignored the ICC profiles that the other applied."""


@dataclass(frozen=True)
class TrainingSlide:
    """A slide was in the model's training cohort."""


type Abstention = DemoModel | TooFewTiles | OutOfDistribution | InvalidInput | ChanceLevelAuc
type Caution = SmallCalibrationSet | UnverifiedFeatureSource | ColourProfileMismatch | TrainingSlide


@dataclass(frozen=True)
class Assessment:
    """If `abstention` is set, `probability`, `p_values` and `prediction_set` are empty."""

    target_class: str
    epsilon: float
    probability: float | None = None  # calibrated, of `target_class`
    p_values: dict[str, float] = field(default_factory=dict)
    prediction_set: tuple[str, ...] = ()
    abstention: Abstention | None = None
    cautions: tuple[Caution, ...] = ()
    fold_probabilities: tuple[float, ...] = ()  # uncalibrated, one per ensemble


@dataclass(frozen=True)
class SlidePrediction:
    name: str  # the patient, or the slide if no table assigns it to one
    slides: list[str]
    assessment: Assessment
    headers: Sequence[FeatureHeader] = ()  # one per slide, or none if an input is invalid


def is_above_chance(auc: Estimate) -> bool:
    """Return True if the whole interval is above 0.5. An undefined interval is not."""
    return auc.low > 0.5
