"""Small files in each format, and functions that write and read them.

In the texts, spaces stand for tabs, `~` for a space and `¤` for an empty cell. Each holds `EXPECTED_VALUES`.
"""

from typing import NamedTuple

import polyomic as po


class FormatFile(NamedTuple):
    assay_type: str | None
    #: Those of the feature x.
    genes: str | None
    text: str


class SampleDirectory(NamedTuple):
    assay_type: str | None
    #: Both are formatted with a sample's `name`, and its values `x` and `y`.
    path_template: str
    text_template: str


EXPECTED_VALUES = {"a": {"x": 1, "y": 3}, "b": {"x": 2, "y": 4}}

FORMAT_FILES = {
    "tidy": FormatFile(None, None, "sample feature value\na x 1\nb x 2\na y 3\nb y 4\n¤ ¤ ¤\nTotal ¤ 10"),
    "tidy with more columns": FormatFile(
        None,
        None,
        "¤ Patient~ID sex gene count\n1 b f y 4\n2 a m x 1\n3 b f x 2\n4 a m y 3",
    ),
    "Olink, long": FormatFile(
        "log_intensity",
        "x",
        """SampleID SampleType OlinkID Assay AssayType LOD NPX
        a SAMPLE OID1 x assay 0.5 1
        b SAMPLE OID1 x assay 0.5 2
        a SAMPLE OID2 y assay 0.5 3
        b SAMPLE OID2 y assay 0.5 4
        a NEGATIVE_CONTROL OID2 y assay 0.5 9
        PC PLATE_CONTROL OID2 y assay 0.5 8
        PC PLATE_CONTROL OID2 y assay 0.5 7
        a SAMPLE OID3 Extension~control~1 ext_ctrl 0.5 9""",
    ),
    "Olink, wide": FormatFile(
        "log_intensity",
        "x",
        """Project Olink~NPX~Signature ¤ ¤ ¤ ¤
        NPX~data ¤ ¤ ¤ ¤ ¤
        Panel Inflammation Inflammation Inflammation Inflammation Inflammation
        Assay x y Inc~Ctrl~1 Plate~ID QC~Deviation~from~median
        Uniprot~ID P1 P2 - ¤ Det~Ctrl
        OlinkID OID1 OID2 OID3 ¤ ¤
        ¤ ¤ ¤ ¤ ¤ ¤
        a 1 3 9 plate 0.01
        CONTROL_1 7 No~Data 9 plate 0.02
        b 2 4 9 plate 0.03
        CONTROL_1 8 8 9 plate 0.02
        ¤ ¤ ¤ ¤ ¤ ¤
        LOD 0.5 0.5 ¤ ¤ ¤
        Missing~Data~freq. 2% 0% ¤ ¤ ¤""",
    ),
    "SomaScan": FormatFile(
        "intensity",
        "X1;X2",
        """^HEADER
        !Version 1.2
        ^COL_DATA
        !Name SeqId EntrezGeneSymbol Type
        ^ROW_DATA
        !Name PlateId SampleId SampleType Sex
        ^TABLE_BEGIN
        ¤ ¤ ¤ ¤ SeqId x y z
        ¤ ¤ ¤ ¤ EntrezGeneSymbol X1~X2 Y ¤
        ¤ ¤ ¤ ¤ Type Protein Protein Hybridization~Control~Elution
        PlateId SampleId SampleType Sex ¤ ¤ ¤ ¤
        P a Sample m ¤ 1 3 9
        P 170 Calibrator ¤ ¤ 7 7 9
        P b Sample f ¤ 2 4 9
        P 170 Calibrator ¤ ¤ 8 8 9
        P b Buffer ¤ ¤ 0 0 9""",
    ),
    "DIA-NN, report": FormatFile(
        "intensity",
        "X",
        """File.Name Run Protein.Group Genes PG.MaxLFQ Precursor.Id Precursor.Quantity
        a.raw a x X 1 AK2 5
        a.raw a x X 1 AR2 6
        b.raw b x X 2 AK2 7
        a.raw a y Y 3 GK2 8
        b.raw b y Y 4 GK2 9""",
    ),
    "DIA-NN, precursors": FormatFile(
        "intensity",
        "G",
        r"""Protein.Group Protein.Names Genes Proteotypic Precursor.Charge Precursor.Id D:\a.raw D:\b.raw
        P ¤ G 1 2 x 1 2
        P ¤ G 1 3 y 3 4""",
    ),
    "Spectronaut, report": FormatFile(
        "intensity",
        "X",
        """R.FileName PG.Genes PG.ProteinGroups PG.Qvalue PG.Quantity
        a X x 0.01 1
        a Y y 0.01 3
        a Z z 0.01 Filtered
        b X x 0.01 2
        b Y y 0.01 4""",
    ),
    "Spectronaut, pivot": FormatFile(
        "intensity",
        "X",
        """PG.ProteinGroups PG.Genes [1]~a.raw.PG.Qvalue [1]~a.raw.PG.Quantity [2]~b.raw.PG.Quantity
        x X 0.01 1 2
        y Y 0.01 3 4""",
    ),
    "MaxQuant, by way of R": FormatFile(
        "intensity",
        "X",
        """Majority.protein.IDs Gene.names Intensity.a Intensity.b LFQ.intensity.a LFQ.intensity.b Decoy
        x X 9 9 1 2 ¤
        z ¤ 9 9 9 9 +
        y Y 9 9 3 4 ¤""",
    ),
    "Perseus": FormatFile(
        "intensity", None, "LFQ~intensity~a LFQ~intensity~b Protein~IDs\n#!{Type}E E T\n1 2 x\n3 4 y"
    ),
    "FragPipe": FormatFile(
        "intensity",
        "X",
        """Protein Protein~ID Entry~Name Gene a~Spectral~Count a~Intensity b~Intensity a~Unique~Intensity
        x P1 X_HUMAN X 5 1 2 9
        contam_z P3 Z_BOVIN Z 5 9 9 9
        y P2 Y_HUMAN Y 5 3 4 9""",
    ),
    "FragPipe, TMT": FormatFile(None, "X", "Index NumberPSM Gene ReferenceIntensity a b\nx 5 X 20 1 2\ny 6 Y 21 3 4"),
    "Proteome Discoverer": FormatFile(
        "intensity",
        "X",
        """Master Accession Gene~Symbol Abundance~Ratio:~(a)~/~(b) Abundance:~F1:~126,~Sample,~a \
        Abundance:~F1:~127N,~Sample,~b Abundances~Count:~F1:~126,~Sample,~a
        Master~Protein x X 0.5 1 2 9
        Master~Protein~Candidate z Z 1 9 9 9
        Master~Protein y Y 0.75 3 4 9""",
    ),
    "Biocrates": FormatFile(
        "intensity",
        None,
        """Concentration~[uM] ¤ ¤ ¤ ¤ ¤ ¤ ¤
        Plate~Bar~Code Sample~Bar~Code Sample~Type Sample~Identification Measurement~Time x x~Status y
        ¤ ¤ ¤ ¤ Class Amines ¤ Sugars
        ¤ ¤ ¤ ¤ LOD~(calc.)~1001/1 0.1 ¤ 0.2
        1001-1 11 QC~Level~2 pool noon 9 Valid 9
        1001-1 12 Sample a noon 1 Valid 3
        1001-1 13 Sample b noon 2 Valid 4""",
    ),
    "QuantStudio": FormatFile(
        "log_intensity",
        None,
        """Well Omit Sample~Name Target~Name Task CT Ct~Mean
        1 false a x UNKNOWN 39.25 39
        2 false a x UNKNOWN 38.75 39
        3 true a x UNKNOWN 20.5 39
        4 false b x UNKNOWN 38 38
        5 false b x UNKNOWN Undetermined 38
        6 false a y UNKNOWN 37 37
        7 false b y UNKNOWN 36 36
        8 false water y NTC Undetermined ¤
        9 false ¤ ¤ ¤ ¤ ¤
        Analysis~Type Singleplex ¤ ¤ ¤ ¤ ¤""",
    ),
    "BioMark": FormatFile(
        "log_intensity",
        None,
        """Export~Type Table~Results
        Chamber Sample Sample FAM-MGB FAM-MGB Ct Ct
        ID Name Type Name Type Value Call
        S01-A01 a Unknown x Test 39 Pass
        S01-A02 a Unknown x Test 5.5 Fail
        S01-A03 a Unknown y Reference 37 Pass
        S02-A01 b Unknown x Test 38 Pass
        S02-A02 b Unknown x Test 999 Fail
        S02-A03 b Unknown y Reference 36 Pass
        S03-A01 water NTC x Test 999 Fail""",
    ),
    "MZmine 2": FormatFile(
        "intensity",
        None,
        "row~ID row~m/z a.mzML~Peak~area b.mzML~Peak~area a.mzML~Peak~height ¤\nx 150.1 1 2 9 ¤\ny 160.2 3 4 9 ¤",
    ),
    "MZmine 3": FormatFile(
        "intensity",
        None,
        "id mz area datafile:a.mzML:area datafile:a.mzML:rt datafile:b.mzML:area\nx 150.1 9 1 9 2\ny 160.2 9 3 9 4",
    ),
    "MS-DIAL": FormatFile(
        "intensity",
        None,
        """¤ ¤ sex m f ¤ NA NA
        ¤ ¤ File~type Sample Sample Blank NA NA
        ¤ ¤ Batch~ID 1 1 1 Average Stdev
        Alignment~ID Average~Mz MS/MS~spectrum a b solvent m m
        x 73.1 71:175 1 2 0 9 9
        y 80.2 72:218 3 4 0 9 9""",
    ),
    "Metabolon": FormatFile(
        "intensity",
        None,
        """¤ ¤ CLIENT~IDENTIFIER a b
        ¤ ¤ SAMPLE~NAME LAB-1 LAB-2
        ¤ ¤ SEX m f
        BIOCHEMICAL COMP~ID Group~HMDB ill ill
        x 101 HMDB1 1 2
        y 102 ¤ 3 4""",
    ),
    "Nightingale": FormatFile(
        "none",
        None,
        """¤ Results ¤ ¤ ¤
        High~lactate ¤ Long~name Long~name Long~name
        ¤ sampleid x y z
        1 ¤ mol/l mmol/l %
        ¤ success~% 1 1 0
        x a 1 3 TAG
        ¤ b 2 4 NDEF""",
    ),
    "mwTab": FormatFile(
        "intensity",
        None,
        """#METABOLOMICS~WORKBENCH~STUDY_ID:ST1
        ST:STUDY_SUMMARY Rats,~mice,~and~more
        SUBJECT_SAMPLE_FACTORS - a Diet:fat~|~Sex:m Weight=23
        SUBJECT_SAMPLE_FACTORS - b Diet:lean~|~Sex:f Weight=25
        MS_METABOLITE_DATA:UNITS peak~area
        MS_METABOLITE_DATA_START
        Samples a b
        Factors Diet:fat Diet:lean
        x 1 2
        y 3 4
        z
        MS_METABOLITE_DATA_END
        METABOLITES_START
        metabolite_name kegg_id""",
    ),
    "MetaPhlAn, merged": FormatFile(
        "composition",
        None,
        "#mpa_v30\nclade_name NCBI_tax_id a_profile b_profile\nx 2 1 2\ny 2|9 3 4",
    ),
    "HUMAnN": FormatFile(None, None, "#~Gene~Family a_Abundance-RPKs b_Abundance-RPKs\nx 1 2\ny 3 4"),
    "MetaboAnalyst, samples in columns": FormatFile(None, None, "Sample a b\nLabel 0 1\nx 1 2\ny 3 4"),
    "PLINK": FormatFile("none", None, "FID IID PAT MAT SEX PHENOTYPE x y\n1 a 0 0 1 2 1 3\n1 b 0 0 2 1 2 4"),
    "nf-core": FormatFile(None, "X", "gene_id gene_name a b\nx X 1 2\ny Y 3 4"),
    "annotation above and beside": FormatFile(
        None,
        None,
        "¤ ¤ Order 7 8\n¤ ¤ Batch one one\nCompound RI Pathway a b\nx 73.1 sugars 1 2\ny 80.2 fats 3 4",
    ),
    "a measure in each name": FormatFile(None, None, "gene TPM.a TPM.b\nx 1 2\ny 3 4"),
    "quality columns": FormatFile(None, None, "id x y Plate QC~Deviation~from~median\na 1 3 1 0.1\nb 2 4 1 0.2"),
}

SAMPLE_DIRECTORIES = {
    "Salmon": SampleDirectory(
        "counts", "{name}/quant.sf", "Name Length EffectiveLength TPM NumReads\nx 9 9 9.5 {x}\ny 9 9 9.5 {y}"
    ),
    "kallisto": SampleDirectory(
        "counts",
        "{name}_quant/abundance.tsv",
        "target_id length eff_length est_counts tpm\nx 9 9 {x} 9.5\ny 9 9 {y} 9.5",
    ),
    "RSEM": SampleDirectory(
        "counts",
        "{name}.genes.results",
        "gene_id transcript_id(s) effective_length expected_count TPM\nx t1,t2 9 {x} 9.5\ny t3 9 {y} 9.5",
    ),
    "HTSeq": SampleDirectory("counts", "{name}_counts.txt", "x {x}\ny {y}\n__no_feature 9\n__ambiguous 9"),
    "STAR": SampleDirectory(
        "counts", "{name}_ReadsPerGene.out.tab", "N_unmapped 9 9 9\nN_noFeature 9 9 9\nx {x} 0 9\ny {y} 0 9"
    ),
    "Bracken": SampleDirectory(
        "counts", "{name}.bracken", "name taxonomy_id added_reads new_est_reads\ny 2 9 {y}\nx 1 9 {x}"
    ),
    "MetaPhlAn": SampleDirectory(
        "composition",
        "{name}_profile.txt",
        "#mpa_v30\n#SampleID Metaphlan_Analysis\n#clade_name NCBI_tax_id relative_abundance additional_species\n"
        "x 2 {x}\ny 2|9 {y} ¤",
    ),
    "MetaPhlAn 2": SampleDirectory("composition", "{name}.txt", "#SampleID Metaphlan2_Analysis\nx {x}\ny {y}"),
    "featureCounts": SampleDirectory(
        "counts",
        "run{x}.tsv",
        "# Program\nGeneid Chr Start End Strand Length out/{name}.bam\nx 1 1 9 + 9 {x}\ny 1 1 9 - 9 {y}",
    ),
    "HUMAnN 4": SampleDirectory(
        None,
        "{name}_2_genefamilies.tsv",
        "#~Gene~Family~HUMAnN~v4.0.0.alpha.1~Adjusted~CPMs {name}\nREADS_UNMAPPED 999\nx {x}\ny {y}",
    ),
    "NanoString": SampleDirectory(
        "counts",
        "run{x}.RCC",
        """<Sample_Attributes>
        ID {name}
        </Sample_Attributes>
        <Lane_Attributes>
        ID 1
        CartridgeID C{x}
        </Lane_Attributes>
        <Code_Summary>
        CodeClass Name Accession Count
        Positive POS_A(128) ERCC_00117.1 999
        Endogenous1 x|0.014 MIMAT1 {x}
        Endogenous y NM_1 {y}
        </Code_Summary>""",
    ),
    "the GDC's miRNA": SampleDirectory(
        "counts",
        "{name}.mirnas.quantification.txt",
        "miRNA_ID read_count reads_per_million_miRNA_mapped cross-mapped\nx {x} 9.5 N\ny {y} 9.5 N",
    ),
}

_VCF_HEADER = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="GT">\n'
_VCF_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]


def write_table(path, text, separator="\t"):
    """Write `text`, in this module's notation, with `separator` between the cells."""
    rows = [line.split() for line in text.splitlines()]
    lines = [separator.join(f'"{cell}"' if separator in cell else cell for cell in row) for row in rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines).replace("~", " ").replace("¤", "") + "\n")
    return path


def write_sample_table(directory):
    return write_table(directory / "samples.txt", "id outcome\na ill\nb well")


def write_rows(path, rows, preamble=""):
    path.parent.mkdir(exist_ok=True)
    path.write_text(preamble + "".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


def write_vcf(path, sample_ids, records):
    """Write `records`, each a chromosome, position, REF, ALT and the calls."""
    rows = [[chrom, pos, ".", ref, alt, ".", "PASS", ".", "GT", *calls] for chrom, pos, ref, alt, *calls in records]
    return write_rows(path, [[*_VCF_COLUMNS, *sample_ids], *rows], _VCF_HEADER)


def read_view_cohort(view_path, samples_path=None, **options):
    """Read a cohort with the one view "v". By default, a sample table of a and b is written beside the view."""
    return po.read_cohort({"v": view_path}, samples_path or write_sample_table(view_path.parent), **options)


def read_csv_cohort(directory, view_content, samples_text="id,outcome\na,case\nb,control\n"):
    """Write `view_content` (text or bytes) and `samples_text` verbatim, and read them as a cohort."""
    (directory / "view.csv").write_bytes(view_content if isinstance(view_content, bytes) else view_content.encode())
    (directory / "samples.csv").write_text(samples_text)
    return read_view_cohort(directory / "view.csv", directory / "samples.csv")


def get_observed_values(cohort, view="v"):
    """Return a view's values by sample and feature, without the features that are entirely missing."""
    return cohort.frame(view).dropna(axis=1, how="all").to_dict("index")
