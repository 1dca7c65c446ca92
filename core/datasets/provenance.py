"""Where each public cohort comes from, its terms of use, and its known limits."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

COHORT_COLUMN = "cohort"


@dataclass(frozen=True, kw_only=True)
class Provenance:
    name: str
    """The value of the `cohort` column for these patients."""
    description: str
    citation: str
    terms: str
    is_non_commercial: bool = False
    has_private_fields: bool = False
    """The terms allow no value but subtype and outcome to be shipped for a patient."""
    limits: tuple[str, ...] = ()
    unreliable_fields: tuple[str, ...] = ()
    """Baseline fields that may hold information from after treatment. The pCR model treats them as unknown."""


class PublicCohort(NamedTuple):
    table: pd.DataFrame
    """One row a patient: `patient_id`, fields known before treatment, `regimen` and `outcome`."""
    provenance: Provenance


def _describe_geo_series(name: str, description: str, *limits: str) -> Provenance:
    return Provenance(
        name=name,
        description=description,
        citation="NCBI GEO, by each series' authors, compiled by Planey et al. in curatedBreastData",
        terms="public",
        limits=limits,
    )


DUKE = Provenance(
    name="Duke",
    description="Duke University Hospital, 2000 to 2014",
    citation="Duke-Breast-Cancer-MRI, Saha et al., The Cancer Imaging Archive, doi:10.7937/TCIA.e3sv-re93",
    terms="CC BY-NC 4.0",
    is_non_commercial=True,
    limits=(
        "Duke's baseline N equals the N after treatment in 77% of non-responders, so some of it may come from surgery.",
        "Duke records chemotherapy and anti-HER2 therapy, but not the drugs.",
    ),
    unreliable_fields=("cn", "node_status"),
)
ISPY1 = Provenance(
    name="I-SPY 1",
    description="A multicentre trial of anthracycline followed by a taxane",
    citation="I-SPY 1, Newitt and Hylton, The Cancer Imaging Archive, doi:10.7937/K9/TCIA.2016.HdHpgJLK; GSE22226",
    terms="CC BY 3.0",
    limits=("I-SPY 1 patients who are not in GSE22226 are taken to have had AC-T without trastuzumab, as most did.",),
)
ISPY2 = Provenance(
    name="I-SPY 2",
    description="A multicentre trial of 13 arms in high-risk disease",
    citation="I-SPY 2, The Cancer Imaging Archive; sizes from Li et al. 2020",
    terms="CC BY 4.0",
    limits=("I-SPY 2 publishes each arm's first drugs only. Every arm is taken to have been followed by AC.",),
)
IMPRESS = Provenance(
    name="IMPRESS",
    description="One hospital's HER2-positive and triple-negative patients",
    citation="IMPRESS, Huang et al. 2023",
    terms="MIT",
    limits=("IMPRESS records trastuzumab, but no other drug.",),
)
CHICAGO = Provenance(
    name="Chicago",
    description="University of Chicago",
    citation="Howard et al., doi:10.1101/2025.08.25.25334393",
    terms="no licence stated",
    has_private_fields=True,
)
GSE16446 = _describe_geo_series(
    "GSE16446",
    "A trial of epirubicin alone in ER-negative disease",
    "GSE16446 has no ER column. Its patients are taken to be ER-negative, the trial's entry criterion.",
)
GSE20194 = _describe_geo_series(
    "GSE20194 and GSE25055",
    "MD Anderson Cancer Center: paclitaxel, then FAC or FEC",
    "GSE20194 records nuclear grade, which stands in for histologic grade where GSE25055 has none.",
)
GSE21997 = _describe_geo_series("GSE21997", "A Spanish trial of doxorubicin alone against docetaxel alone")
GSE22358 = _describe_geo_series("GSE22358", "Docetaxel and capecitabine, with trastuzumab if HER2-positive")
GSE25065 = _describe_geo_series(
    "GSE25065",
    "Centres in the United States, Peru and Spain: taxane and anthracycline, HER2-negative",
    "GSE25065 includes other patients of MD Anderson, so it is not wholly independent of GSE20194.",
)

PROVENANCE_BY_NAME = {
    provenance.name: provenance
    for provenance in (DUKE, ISPY1, ISPY2, GSE16446, GSE20194, GSE21997, GSE22358, GSE25065, IMPRESS, CHICAGO)
}
