"""Plates, plexes and slides that views record."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.data.technical_columns import find_technical_columns
from tests.helpers.format_files import SAMPLE_DIRECTORIES, write_table

SAMPLE_IDS = list("abcdefgh")
PLATES = dict(zip(SAMPLE_IDS, "11112222", strict=True))


def write_olink_file(path, plates_by_panel, seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        (sample_id, panel, f"plate{plate}", f"{panel}{assay}", rng.normal())
        for panel, plates in plates_by_panel.items()
        for sample_id, plate in plates.items()
        for assay in range(3)
    ]
    table = pd.DataFrame(rows, columns=["SampleID", "Panel", "PlateID", "Assay", "NPX"])
    table.sample(frac=1, random_state=seed).to_csv(path, index=False)
    return path


def read_olink_cohort(directory, sample_columns=None, **roles):
    samples = pd.DataFrame({"id": SAMPLE_IDS, "label": ["ill", "well"] * 4, **(sample_columns or {})})
    samples[::-1].to_csv(directory / "samples.csv", index=False)
    views = {"v": write_olink_file(directory / "npx.csv", {"A": PLATES})}
    return po.read_cohort(views, directory / "samples.csv", outcome="label", **roles)


def test_long_table_plates_become_technical_column_that_subsets_keep(tmp_path):
    cohort = read_olink_cohort(tmp_path)
    assert cohort.samples["PlateID:v"].str[-1].to_dict() == PLATES
    assert find_technical_columns(cohort) == find_technical_columns(cohort[2:6]) == {"PlateID:v": "format"}
    assert cohort[2:6].samples["PlateID:v"].str[-1].tolist() == list("2211")


@pytest.mark.parametrize("seed", range(3))
def test_each_panel_with_other_plates_gives_one_column_in_any_row_order(seed, tmp_path):
    crossed = dict(zip(SAMPLE_IDS, "34343434", strict=True))
    renamed = {sample_id: f"x{plate}" for sample_id, plate in PLATES.items()}
    cohort = po.read_cohort(
        {"v": write_olink_file(tmp_path / "npx.csv", {"A": PLATES, "B": crossed, "C": renamed}, seed)}
    )
    assert cohort.samples.map(lambda label: label[-1]).to_dict() == {"PlateID:v": PLATES, "PlateID 2:v": crossed}


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        ("assay_plate", "xxxxyyyy", {"assay_plate"}),
        ("PlateID", "xxyyxxyy", {"PlateID", "PlateID:v"}),
        ("response", "xxxxyyyy", {"PlateID:v"}),
    ],
)
def test_recorded_batch_is_not_added_only_if_technical_column_repeats_it(name, labels, expected, tmp_path):
    assert set(find_technical_columns(read_olink_cohort(tmp_path, {name: list(labels)}))) == expected


def test_recorded_column_serves_as_batch_also_for_new_cohort_on_one_plate(tmp_path):
    model = po.Preprocessor().fit(read_olink_cohort(tmp_path, batch="PlateID:v"))
    assert model.steps_["v"].batch_effects.batches == ("plate1", "plate2")
    new_cohort = po.read_cohort({"v": write_olink_file(tmp_path / "new.csv", {"A": {"z": 2}})}, batch="PlateID:v")
    assert new_cohort.get_batches("v").tolist() == ["plate2"]


def test_field_that_identifies_samples_is_not_added(tmp_path):
    path = write_olink_file(tmp_path / "npx.csv", {"A": {sample_id: sample_id for sample_id in SAMPLE_IDS}})
    assert po.read_cohort({"v": path}).samples.columns.empty


@pytest.mark.parametrize(
    ("annotation", "column_template", "name"),
    [
        ("Protein~IDs", "Reporter~intensity~corrected~{channel}~set{plex}", "plex:v"),
        ("Accession", "Abundance:~F{plex}:~12{channel}N,~Sample", "plex:v"),
        ("Index NumberPSM ReferenceIntensity", "set{plex}_12{channel}C", "plex:v"),
        ("probe", "X20600000010{plex}_R0{channel}C01", "slide:v"),
    ],
    ids=["MaxQuant", "Proteome Discoverer", "FragPipe", "Sentrix"],
)
def test_batch_in_column_names_becomes_technical_column(annotation, column_template, name, tmp_path):
    header = [
        annotation,
        *(column_template.format(plex=plex, channel=channel) for plex in (1, 2) for channel in (7, 8)),
    ]
    text = " ".join(header) + "\nx" + " 5" * (len(annotation.split()) + 3)
    cohort = po.read_cohort({"v": write_table(tmp_path / "view.txt", text)})
    assert (cohort.recorded_columns, cohort.samples[name].str[-1].tolist()) == ([name], list("1122"))


@pytest.mark.parametrize("template", ["LFQ~intensity~{number}~{group}", "LFQ~intensity~{group}_12{number}"])
def test_numbered_label_free_samples_have_no_plex(template, tmp_path):
    names = [template.format(group=group, number=number) for group in ("ill", "well") for number in (6, 7, 8)]
    path = write_table(tmp_path / "view.txt", f"Protein~IDs {' '.join(names)}\nx 1 2 3 4 5 6")
    assert po.read_cohort({"v": path}).recorded_columns == []


def test_cartridges_of_sample_directory_become_technical_column(tmp_path):
    for index, sample_id in enumerate("abcd"):
        text = SAMPLE_DIRECTORIES["NanoString"].text_template.format(name=sample_id, x=index // 2, y=5)
        write_table(tmp_path / f"{sample_id}.RCC", text, ",")
    assert po.read_cohort({"v": tmp_path}).samples["CartridgeID:v"].tolist() == ["C0", "C0", "C1", "C1"]


def test_plates_and_slides_of_wide_table_skip_control_wells(tmp_path):
    rows = [f"{name} Sample P{index // 4} {index // 2} 9" for index, name in enumerate(SAMPLE_IDS)]
    text = "\n".join(["SampleId SampleType PlateId SlideId seq.1.1", "buffer Buffer P9 9 9", *rows])
    cohort = po.read_cohort({"v": write_table(tmp_path / "view.txt", text)})
    labels = {name: "".join(column.str[-1]) for name, column in cohort.samples.items()}
    assert labels == {"PlateId:v": "00001111", "SlideId:v": "00112233"}
