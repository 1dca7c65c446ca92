from core.tables import read_patients
from tests.support.table_files import get_values


def test_sample_layouts(shared_data):
    batch = read_patients(shared_data / "layouts" / "pyradiomics-batch.csv")
    slicer = read_patients(shared_data / "layouts" / "slicer-radiomics.csv")
    assert get_values(batch, "tumour_size_mm") == [34.2, 58.5, 19.6, None]
    assert slicer.features.iloc[0].equals(batch.features.iloc[0][slicer.features.columns])
