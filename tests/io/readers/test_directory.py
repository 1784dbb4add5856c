"""Directories with a file for each sample."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polyomic as po
from tests.helpers.format_files import (
    EXPECTED_VALUES,
    SAMPLE_DIRECTORIES,
    get_observed_values,
    read_view_cohort,
    write_sample_table,
    write_table,
    write_vcf,
)


@pytest.mark.parametrize("name", SAMPLE_DIRECTORIES)
def test_read_directory_returns_values_and_assay_type_for_each_program(name, tmp_path):
    assay_type, path_template, text = SAMPLE_DIRECTORIES[name]
    for sample, values in EXPECTED_VALUES.items():
        write_table(tmp_path / "view" / path_template.format(name=sample, **values), text.format(name=sample, **values))
    write_table(tmp_path / "view" / "a" / "logs" / "run.txt", "done")
    cohort = read_view_cohort(tmp_path / "view", write_sample_table(tmp_path / "view"))
    assert (get_observed_values(cohort), cohort.views["v"].assay_type) == (EXPECTED_VALUES, assay_type)


def test_read_directory_fills_absent_taxon_with_zero_but_rejects_absent_gene(tmp_path):
    for name in ("Bracken", "RSEM"):
        _, path_template, text = SAMPLE_DIRECTORIES[name]
        write_table(tmp_path / name / path_template.format(name="a"), text.format(x=1, y=3))
        write_table(tmp_path / name / path_template.format(name="b"), text.format(x=2, y=4).rpartition("\n")[0])
    assert po.read_view(tmp_path / "Bracken").to_dict("index") == {"a": {"x": 1, "y": 3}, "b": {"x": 0, "y": 4}}
    with pytest.raises(po.InputError, match=r"differ in their format or their features \('y'\)"):
        po.read_view(tmp_path / "RSEM")


def test_read_directory_skips_gdc_logs_and_averages_repeated_sample(tmp_path):
    for number in (1, 2, 4):
        write_table(
            tmp_path / f"u{number}" / f"f{number}.tsv", f"gene_id gene_name unstranded\nN_unmapped ¤ 9\nE X {number}"
        )
        write_table(tmp_path / f"u{number}" / "logs" / f"f{number}.tsv.parcel", "\0")
    write_table(tmp_path / "MANIFEST.txt", "id filename\nu1 f1.tsv")
    write_table(tmp_path / "gdc_sample_sheet.tsv", "File~Name Sample~ID\nf1.tsv a\nf2.tsv b\nf4.tsv b")
    cohort = po.read_cohort({"v": tmp_path})
    assert get_observed_values(cohort) == {"a": {"E": 1}, "b": {"E": 3}}
    assert "averaged 1 file into others of the same sample" in cohort.notes[0]


def test_read_directory_names_samples_by_gdc_sample_sheet(tmp_path):
    for number in (1, 2):
        directory = tmp_path / "gdc" / f"uuid{number}"
        directory.mkdir(parents=True)
        rows = [
            "# gene-model",
            "gene_id gene_name unstranded tpm_unstranded",
            "N_unmapped  9 ",
            f"E1 A {number} 0.5",
            "E2 B 7 0.1",
        ]
        (directory / f"file{number}.counts.tsv").write_text("\n".join(rows).replace(" ", "\t"))
    assert po.read_view(tmp_path / "gdc")["E1"].to_dict() == {"file1": 1, "file2": 2}
    (tmp_path / "gdc" / "gdc_sample_sheet.tsv").write_text(
        "File Name\tSample ID\nfile1.counts.tsv\tb\nfile2.counts.tsv\ta\n"
    )
    (tmp_path / "labels.cls").write_text("2 2 1\n# ill well\nwell ill\n")
    cohort = po.read_cohort({"v": tmp_path / "gdc"}, tmp_path / "labels.cls", outcome="class")
    assert cohort.frame("v").to_dict("index") == {"b": {"E1": 1, "E2": 7}, "a": {"E1": 2, "E2": 7}}
    assert cohort.y.tolist() == ["well", "ill"]


def test_read_directory_merges_variant_across_per_sample_files(tmp_path):
    records = {"a": ("A", "G", "0/1"), "b": ("G", "A", "0/0"), "c": ("A", ".", "0/0"), "d": ("A", "<*>", "./.")}
    for sample, record in records.items():
        write_vcf(tmp_path / "snp" / f"{sample}.vcf", [sample], [(1, 10, *record)])
    (tmp_path / "snp" / "a.vcf.gz.tbi").write_text("index")
    view = po.read_view(tmp_path / "snp")
    assert "1:10:G:A" not in view
    assert_array_equal(view["1:10:A:G"], [1, 2, 0, np.nan])


def test_read_directory_rejects_palindromic_variant_without_ambiguous_option(tmp_path):
    write_vcf(tmp_path / "snp" / "a.vcf", ["a"], [(1, 10, "A", "T", "0/1")])
    write_vcf(tmp_path / "snp" / "b.vcf", ["b"], [(1, 10, "T", "A", "0/0")])
    with pytest.raises(po.InputError, match="`ambiguous='exchanged'`"):
        po.read_view(tmp_path / "snp")
    assert po.read_view(tmp_path / "snp", ambiguous="exchanged").to_dict("list") == {"1:10:A:T": [1, 2]}


def test_read_directory_takes_maf_without_rows_as_wild_type(tmp_path):
    header = "#version~gdc-1.0.0\nHugo_Symbol Variant_Classification Tumor_Sample_Barcode"
    write_table(tmp_path / "a.maf", header)
    write_table(tmp_path / "b.maf", f"{header}\nTP53 Missense_Mutation b")
    assert po.read_view(tmp_path).to_dict("index") == {"a": {"TP53": 0}, "b": {"TP53": 1}}


def test_read_directory_identifies_taxon_whose_name_repeats_in_one_file(tmp_path):
    write_table(tmp_path / "a.bracken", "name taxonomy_id new_est_reads\nx 1 5\nx 2 6\ny 3 7")
    write_table(tmp_path / "b.bracken", "name taxonomy_id new_est_reads\nx 2 8")
    assert po.read_view(tmp_path).to_dict("list") == {"x|1": [5, 0], "x|2": [6, 8], "y": [7, 0]}


@pytest.mark.parametrize(
    "sample_sheet",
    [
        "File~Name Sample~ID Tissue~Type\nf.maf blood,~TCGA-AA-0001-01A Normal,~Tumor",
        "File~Name Sample~ID\nf.maf TCGA-AA-0001-10A,~TCGA-AA-0001-01A",
    ],
)
def test_read_directory_names_paired_file_by_its_tumour(sample_sheet, tmp_path):
    write_table(tmp_path / "f.maf", "Hugo_Symbol Tumor_Sample_Barcode\nTP53 aliquot")
    write_table(tmp_path / "gdc_sample_sheet.tsv", sample_sheet)
    assert po.read_view(tmp_path).index.tolist() == ["TCGA-AA-0001-01A"]


def test_read_directory_matches_geo_accessions_in_file_names(tmp_path):
    write_table(tmp_path / "view" / "GSM1_liver.txt", "x 1\ny 3")
    write_table(tmp_path / "view" / "GSM2_lung.txt", "x 2\ny 4")
    cohort = read_view_cohort(tmp_path / "view", write_table(tmp_path / "samples.txt", "id age\nGSM2 30\nGSM1 40"))
    assert cohort.frame("v")["x"].to_dict() == {"GSM2": 2, "GSM1": 1}
