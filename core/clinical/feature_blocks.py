"""Numeric columns outside the schema: radiomics, slide scores and a site's own columns."""

import re
from collections.abc import Collection, ItemsView, Iterator, KeysView, Mapping, ValuesView
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from core.clinical.field_spec import Availability
from core.system.arrays import FloatArray

if TYPE_CHECKING:
    import pandas as pd

SIZE_FEATURES = ("TumorMajorAxisLength_mm", "original_shape_MajorAxisLength", "morph_pca_maj_axis")
"""Major axis lengths in mm (Duke, PyRadiomics, MIRP) that stand in for a tumour size that was not typed."""

IBSI_EXTRACTOR = "Z-Rad"
"""The extractor of the features that `mri measure` writes."""

FEATURE = "feature"
"""The role that makes a column a feature, whatever its header."""

# The feature families of PyRadiomics, `mri measure` and CaPTk, numbered features, then the names from Duke's software.
_RADIOMIC = re.compile(
    r"(^|[ _])(shape(2d)?|firstorder|glcm|glrlm|glszm|gldm|ngl?tdm|lbp)[ _]"
    r"|(^|[ _])ibsi[ _]"
    r"|[ _](histogram|intensity|morphologic|volumetric)[ _]"
    r"|^(f|feat(ure)?|rad(iomics?)?|mri|texture|deep)([ _]feature)?[ _]?\d+$"
    r"|[ _](tumor(slice)?|tissue[ _](t1|postcon|vol)|char[ _]curv)([ _]group[ _]\d)?$"
    r"|^(ser|pe|washinrate|grouping[ _]based|f1[ _]dt|ratio[ _]tissue|(1st|2nd)[ _]dft)[ _]"
    r"|^(tumormajoraxislength|breastvol|tissuevol|breastdensity|globalmoransi|enhancementcluster)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FeatureSource:
    """What computed the features. Empty strings are unknown."""

    extractor: str = ""
    version: str = ""
    settings_digest: str = ""


@dataclass(frozen=True)
class BlockSpec:
    """A FeatureBlock without its values and rows."""

    columns: tuple[str, ...]
    source: FeatureSource = FeatureSource()
    availability: Availability | None = None
    """None until it is confirmed when the features were measured."""

    def encode(self) -> dict[str, Any]:
        return {
            "columns": list(self.columns),
            "extractor": self.source.extractor,
            "version": self.source.version,
            "settings_digest": self.source.settings_digest,
            "availability": self.availability and self.availability.value,
        }

    @classmethod
    def decode(cls, stored: Mapping[str, Any]) -> BlockSpec:
        source = FeatureSource(stored["extractor"], stored["version"], stored["settings_digest"])
        return cls(tuple(stored["columns"]), source, stored["availability"] and Availability(stored["availability"]))


@dataclass(frozen=True, eq=False)
class FeatureBlock:
    values: pd.DataFrame
    """[patients, features], indexed by the row indices that the block covers. NaN is unknown."""
    source: FeatureSource = FeatureSource()
    availability: Availability | None = None

    @property
    def spec(self) -> BlockSpec:
        return BlockSpec(tuple(self.values.columns), self.source, self.availability)


@dataclass(frozen=True, eq=False)
class FeatureValues(Mapping[str, float | None]):
    """One patient's features as a read-only mapping, with None for NaN.

    Saving and scoring cases use only `names` and `array`, so the dictionary of hundreds of values is built on demand.
    """

    names: tuple[str, ...]
    array: FloatArray

    @classmethod
    def from_mapping(cls, features: Mapping[str, float | None]) -> FeatureValues:
        if isinstance(features, cls):
            return features
        return cls(tuple(features), np.array(list(features.values()), float))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> float | None:
        return self._dictionary[name]

    def __eq__(self, other: object) -> bool:
        return self is other or self._dictionary == other

    def keys(self) -> KeysView[str]:
        return self._dictionary.keys()

    def values(self) -> ValuesView[float | None]:
        return self._dictionary.values()

    def items(self) -> ItemsView[str, float | None]:
        return self._dictionary.items()

    @cached_property
    def _dictionary(self) -> dict[str, float | None]:
        values = zip(self.names, self.array.tolist(), strict=True)
        return {name: value if value == value else None for name, value in values}


@lru_cache(maxsize=32_768)
def normalize_feature_name(name: str) -> str:
    """Drop letter case, spaces, hyphens and underscores. Other punctuation distinguishes radiomic features."""
    return re.sub(r"[\s_-]+", "", name.casefold())


@lru_cache(maxsize=32_768)
def is_radiomic_name(name: str) -> bool:
    """Return whether `name` follows the convention of radiomics software."""
    return bool(_RADIOMIC.search(name))


def find_size_feature(names: Collection[str]) -> str | None:
    """The first of SIZE_FEATURES among `names`, as it is spelled there."""
    return _find_size_feature(tuple(names))


def get_measured_size(features: Mapping[str, float | None]) -> float | None:
    name = find_size_feature(features)
    return features[name] if name else None


@lru_cache(maxsize=16)
def _find_size_feature(names: tuple[str, ...]) -> str | None:
    spellings = {normalize_feature_name(name): name for name in names}
    return next(filter(None, map(spellings.get, map(normalize_feature_name, SIZE_FEATURES))), None)
