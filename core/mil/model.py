"""Loads a trained slide model and applies it to tile features."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from core.artifacts import MANIFEST_FILE, DamagedModelError, ModelRegistry
from core.conformal import DEFAULT_EPSILON, check_epsilon, compute_min_calibration_size, prediction_sets
from core.metrics.intervals import Estimate
from core.mil.assessment import (
    Abstention,
    Assessment,
    Caution,
    ChanceLevelAuc,
    ColourProfileMismatch,
    DemoModel,
    OutOfDistribution,
    SmallCalibrationSet,
    TooFewTiles,
    TrainingSlide,
    UnverifiedFeatureSource,
    is_above_chance,
)
from core.mil.data.feature_source import FeatureSource
from core.mil.manifest import SLIDE_MODEL_FORMAT, WEIGHTS_FILE, compute_slide_fingerprint, read_slide_manifest
from core.mil.tissue_maps.inference import TissueMap
from core.mil.tissue_maps.summary import TissueMapSummary, TissueType
from core.mil.training.summaries import read_summary
from core.slides.feature_files import FeatureHeader
from core.system.digests import compute_file_digest
from core.system.errors import InputError, ModelError

if TYPE_CHECKING:
    from core.mil.networks.ensemble import Ensemble

DEMO_MODEL_NAME = TissueType.TUMOUR.value
# The default model of release 0.1.0. It scores the feature files that were made for it, and is not listed.
LEGACY_DEMO_MODEL_NAME = "tumour-demo-0.1.0"


class SlideModel:
    """The weights, and torch, are loaded on first use. A tissue map never needs torch."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.name = directory.resolve().name
        self.manifest = read_slide_manifest(directory)
        self.digest = compute_file_digest(directory / MANIFEST_FILE)  # The manifest includes the weights' digest.
        self.source = self.manifest.source
        self.target_class = self.manifest.target_class
        self.other_class = self.manifest.other_class
        self.is_demo = self.manifest.calibration is None

    def check_header(self, header: FeatureHeader) -> None:
        """Raise InputError if the features are known to come from another encoder or scale than in training."""
        if mismatch := self.source.describe_mismatch(FeatureSource.from_header(header)):
            raise InputError(f"The model {self.name} and these features come from {mismatch}.")

    def score_tiles(self, features: np.ndarray) -> np.ndarray:
        """Map features [tiles, features] to scores [tiles] in [0, 1]. High scores favour `target_class`."""
        self._check_features(features)
        scorers = [self._tissue_map] if self._tissue_map else self.ensembles
        return np.mean([scorer.score_tiles(features) for scorer in scorers], axis=0).astype(np.float32)

    def find_unfamiliar_tiles(self, features: np.ndarray) -> np.ndarray | None:
        """Return the mask of the tiles that are unlike the training tiles. Only a tissue map has this check."""
        self._check_features(features)
        return self._tissue_map.find_unfamiliar_tiles(features) if self._tissue_map else None

    @cached_property
    def left_out_aucs(self) -> dict[str, Estimate]:
        """A tissue map's AUC on each source when it was left out of training. Empty for other models."""
        summary = None if self.manifest.max_tile_distance is None else read_summary(self.directory)
        return summary.left_out_aucs if isinstance(summary, TissueMapSummary) else {}

    def assess_bag(
        self, features: np.ndarray, epsilon: float = DEFAULT_EPSILON, headers: Sequence[FeatureHeader] = ()
    ) -> Assessment:
        """Assess the tiles of one slide, or of all of a patient's slides. `headers` are those of their files."""
        check_epsilon(epsilon)
        self._check_features(features)

        def abstain(abstention: Abstention) -> Assessment:
            return Assessment(self.target_class, epsilon, abstention=abstention)

        calibration = self.manifest.calibration
        if calibration is None:
            return abstain(DemoModel())
        if not is_above_chance(self.manifest.auc):
            return abstain(ChanceLevelAuc(self.manifest.auc))
        if len(features) < calibration.min_tile_count:
            return abstain(TooFewTiles(len(features), calibration.min_tile_count))
        outputs = [ensemble.predict_bag(features) for ensemble in self.ensembles]
        if not (np.mean([output.distances for output in outputs], axis=0) <= calibration.max_distances).all():
            return abstain(OutOfDistribution())

        fold_probabilities = np.array([output.probability for output in outputs])
        p_values = calibration.compute_p_values(fold_probabilities)
        is_in_set = prediction_sets(p_values, epsilon)
        class_names = {1: self.target_class, 0: self.other_class}
        cautions: list[Caution] = [
            SmallCalibrationSet(name, calibration.count_patients(label))
            for label, name in class_names.items()
            if calibration.count_patients(label) < compute_min_calibration_size(epsilon)
        ]
        sources = [self.source, *map(FeatureSource.from_header, headers)]
        if headers and not all(source.encoder and source.tile_mpp for source in sources):
            cautions.append(UnverifiedFeatureSource())
        if any(self.source.may_differ_in_colour(source) for source in sources):
            cautions.append(ColourProfileMismatch())
        if any(map(self._is_training_slide, headers)):
            cautions.append(TrainingSlide())
        return Assessment(
            self.target_class,
            epsilon,
            probability=calibration.compute_probability(fold_probabilities),
            p_values={name: float(p_values[label]) for label, name in class_names.items()},
            prediction_set=tuple(name for label, name in class_names.items() if is_in_set[label]),
            cautions=tuple(cautions),
            fold_probabilities=tuple(fold_probabilities.tolist()),
        )

    @cached_property
    def ensembles(self) -> list[Ensemble]:
        """One ensemble per outer fold."""
        from core.mil.networks.weights_codec import decode_ensembles

        manifest = self.manifest
        return self._decode_weights(
            lambda content: decode_ensembles(
                content, manifest.architecture, manifest.hyperparameters, manifest.sample_size
            )
        )

    @cached_property
    def _tissue_map(self) -> TissueMap | None:
        if (max_distance := self.manifest.max_tile_distance) is None:
            return None
        member_count = len(self.manifest.hyperparameters[0])
        return self._decode_weights(lambda content: TissueMap.decode(load(content), member_count, max_distance))

    def _is_training_slide(self, header: FeatureHeader) -> bool:
        manifest = self.manifest
        fingerprint = header.slide_digest and compute_slide_fingerprint(header.slide_digest, manifest.weights_digest)
        return fingerprint in manifest.training_slide_fingerprints

    def _decode_weights[Decoded](self, decode: Callable[[bytes], Decoded]) -> Decoded:
        try:
            content = (self.directory / WEIGHTS_FILE).read_bytes()
            if hashlib.sha256(content).hexdigest() != self.manifest.weights_digest:
                raise DamagedModelError(self.directory)
            return decode(content)
        except (OSError, SafetensorError, LookupError, ValueError, RuntimeError) as error:
            raise DamagedModelError(self.directory) from error

    def _check_features(self, features: np.ndarray) -> None:
        feature_count = self.source.feature_count
        if features.ndim != 2 or features.shape[1] != feature_count or not len(features):
            raise InputError(
                f"The model {self.name} needs tiles of {feature_count} values ({self.source}); "
                f"these features have the shape {features.shape}."
            )
        if not np.isfinite([features.min(), features.max()]).all():
            raise InputError("Some features are NaN or infinite. Encode the slide again.")


def list_slide_models(registry: ModelRegistry) -> list[str]:
    """Return the names of the models with a readable manifest, local models first and then the default one."""
    names = []
    for name, directory in registry.find_directories(WEIGHTS_FILE).items():
        with suppress(ModelError):
            read_slide_manifest(directory)
            names.append(name)
    names = [name for name in names if name != LEGACY_DEMO_MODEL_NAME]
    return sorted(names, key=lambda name: (registry.is_shipped(name), name != DEMO_MODEL_NAME))


def load_slide_model(registry: ModelRegistry, name_or_path: str | Path) -> SlideModel:
    return SlideModel(registry.resolve_directory(name_or_path, SLIDE_MODEL_FORMAT))
