"""Classifying columns by their headers. Patterns match whole words, so `platelets` does not match `plate`."""

import re

_SITE_WORD_PATTERN = (
    "site|cent(er|re)|hospital|clinic|institut(e|ion)|lab|laboratory|study|cohort|dataset|country|city|tss"
)
_BATCH_WORD_PATTERN = (
    "batch|plate|platform|plex|tmt|run|lane|flowcell|slide|chip|array|sentrix|instrument|machine|sequencer|scanner|"
    "operator|technician|kit|lot|protocol|freezer|shipment"
)
_HANDLING_WORD_PATTERN = (
    "reads|libsize|library|rin|injection|extraction|processing|acquisition|sequencing|storage|collection"
)
_SITE_OR_BATCH_PATTERN = re.compile(f"({_SITE_WORD_PATTERN}|{_BATCH_WORD_PATTERN})(id|no|s)?")
_HANDLING_PATTERN = re.compile(_HANDLING_WORD_PATTERN)
_TECHNICAL_FULL_NAME_PATTERN = re.compile("(read |seq )?depth|lib size|(sample |sampling |scan )?date|source")
#: Whole headers that state a column's role, as docs/check.md lists them. Any other header says nothing about it.
_BATCH_HEADER_PATTERN = re.compile(
    "(batch|(sample)?plate|plex|slide|sentrix|cartridge|flowcell|lane|run|platform|site|cent(er|re)|study)"
    "(id|no|number)?"
    "|(run|injection)order|reads|librarysize|rin"
)
_TRAIT_HEADER_PATTERN = re.compile(
    "(tumou?r|clinical|pathologic(al)?|molecular|cancer)?(stage|grade|subtype|diagnosis|histology)|(tumou?r|cancer)type|"
    "age|sex|gender|"
    "label|outcome|response|relapse|recurrence|progression|(vital|os|pfs|pfi|dfs|dfi|rfs|dss|efs)?(event|status)"
)
_LIFE_EVENT_PATTERN = re.compile("birth(day|date)?|born|dob|death|died|dod|follow|followup|fu|contact|censor(ed|ing)?")
_CATEGORY_PATTERN = re.compile("race|ethnicity|ancestry|region|subtype|histology|diagnosis|arm|code")
_SUBJECT_PATTERN = re.compile(
    "(subject|patient|donor|participant|individual|person)( ?(id|no|number|code|barcode))?|case ?id"
)
_QUANTITY_PATTERN = re.compile(
    "age|years?|months?|days?|time|date|count|number|distance|size|order|pressure|value|score"
)
_SAMPLE_HEADER_PATTERN = re.compile(
    "(parent|client|tumou?r|bcr)?(sample|patient|subject|participant|individual|specimen|donor|person|animal|mouse)s?"
    "(id|name|no|nr|number|code|barcode)?|(case|run|aliquot)(submitter)?(id|name)|[ie]id|barcode|filename"
)
_FEATURE_HEADER_PATTERN = re.compile(
    "(ensembl|entrez|hugo)?(feature|variable|gene|transcript|probe|probeset|protein|peptide|metabolite|compound|lipid|"
    "analyte|marker|biomarker|taxon|taxa|species|genus|otu|asv|mirna|cpg|snp|peak|target)s?(id|name|symbol)?"
    "|entrez(id)?|idref"
)
#: The headers that pandas, R and readr give to an unnamed column.
_UNNAMED_HEADER_PATTERN = re.compile(r"|X|Unnamed: 0(\.\d)?|\.\.\.1|index|V1|rn|row\.?names?|#")


def is_technical_header(name: str) -> bool:
    """Return whether `name` denotes a technical variable, such as a site, a batch or a read count."""
    words = _split_words(name)
    return (
        _has_matching_word(_SITE_OR_BATCH_PATTERN, words)
        or _has_matching_word(_HANDLING_PATTERN, words)
        or bool(_TECHNICAL_FULL_NAME_PATTERN.fullmatch(" ".join(words)))
    )


def is_batch_header(name: str) -> bool:
    """Return whether the whole of `name` states a technical role, as `batch` and `Plate ID` do."""
    return bool(_BATCH_HEADER_PATTERN.fullmatch(_normalise_header(name)))


def is_trait_header(name: str) -> bool:
    """Return whether the whole of `name` states a clinical trait, as `stage` and `subtype` do."""
    return bool(_TRAIT_HEADER_PATTERN.fullmatch(_normalise_header(name)))


def is_life_event_header(name: str) -> bool:
    """Return whether dates under the header `name` are those of birth, death or follow-up."""
    return _has_matching_word(_LIFE_EVENT_PATTERN, _split_words(name))


def is_categorical_header(name: str) -> bool:
    """Return whether integers under the header `name` are category codes, as in `site` but not `days_in_hospital`."""
    words = _split_words(name)
    if words[-1:] == ["number"]:
        words.pop()
    if _has_matching_word(_QUANTITY_PATTERN, words):
        return False
    return _has_matching_word(_SITE_OR_BATCH_PATTERN, words[-2:]) or _has_matching_word(_CATEGORY_PATTERN, words[-1:])


def is_subject_header(name: str) -> bool:
    """Return whether `name` denotes the subject, such as `patient` or `donor_id`."""
    return bool(_SUBJECT_PATTERN.fullmatch(" ".join(_split_words(name))))


def is_sample_header(name: str) -> bool:
    """Return whether `name` denotes samples or subjects, such as `Sample Name` or `barcode`."""
    return bool(_SAMPLE_HEADER_PATTERN.fullmatch(_normalise_header(name)))


def is_id_header(name: str) -> bool:
    """Return whether `name` may head the sample IDs, such as `id` or `Patient ID`."""
    return is_sample_header(name) or _normalise_header(name) in ("id", "ids", "obsnames")


def is_feature_header(name: str) -> bool:
    """Return whether `name` denotes features, such as `gene_symbol` or `ID_REF`."""
    return bool(_FEATURE_HEADER_PATTERN.fullmatch(_normalise_header(name)))


def is_unnamed_header(name: str) -> bool:
    """Return whether `name` is empty or a generated placeholder, such as `Unnamed: 0`."""
    return bool(_UNNAMED_HEADER_PATTERN.fullmatch(name))


def _normalise_header(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _split_words(name: str) -> list[str]:
    """Split `name` into lower-case words, at non-letters and at camel-case boundaries."""
    return [word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _has_matching_word(pattern: re.Pattern[str], words: list[str]) -> bool:
    return any(map(pattern.fullmatch, words))
