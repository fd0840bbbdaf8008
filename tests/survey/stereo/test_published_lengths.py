import csv

import numpy as np
import pytest

from tests.helpers import table


def test_measured_fish_reach_the_published_tables(stereo_survey, tmp_path):
    assert stereo_survey() == 0
    folder = tmp_path / "out/publish"
    assert table(folder / "globalarchive/survey_metadata.csv")[0]["successful_length"] == "Yes"
    lengths = [float(row["length_mm"]) for row in table(folder / "globalarchive/survey_length.csv")]
    assert sorted(lengths) == pytest.approx([300, 380], rel=0.03)
    lines = (folder / "eventmeasure/survey_Lengths.txt").read_text().splitlines()
    near = min(csv.DictReader(lines, delimiter="\t"), key=lambda row: float(row["Range"]))
    middle = np.array([float(near[f"Mid{axis}"]) for axis in "XYZ"])
    assert np.linalg.norm(middle) == pytest.approx(float(near["Range"]))
    assert middle[1] > 0 > middle[2]  # It is above the cameras. In EventMeasure, z points back.
    assert "for 2 of 3 fish" in (folder / "methods.txt").read_text()
