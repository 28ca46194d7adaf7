"""Labels from a metadata.csv, as spreadsheets write it."""

import pytest

from tests.support.dataset_writers import write_files
from tests.support.subsets import (
    IMAGES,
    assert_import_rejected,
    import_source,
    load_pairs,
    make_expected_pairs,
)

CSV = "file_name,label\na 1.png,cat\nsub/b.png,déer\nc.png,3\n"


def write_source_with_csv(directory, content):
    source = write_files(directory / "source", ["a 1.png", "sub/b.png", "c.png"], IMAGES)
    if isinstance(content, str):
        content = content.encode()
    (source / "metadata.csv").write_bytes(content)
    return source


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        "My labels,\n,\n" + CSV.replace("\n", ",,\n") + ",,\n\n",
        CSV.replace("file_name,label", '"File_Name", "Label "').replace(",cat", ", cat "),
        CSV.replace("sub/", ".\\sub\\").replace(",3", ",3.0").replace("é", "e\u0301"),
        CSV + "c.png,3\n",
        CSV.replace("file_name", "File name").replace(",3", ",3.00E+00"),
    ],
)
def test_csv_dialects_have_same_labels(content, tmp_path):
    subset = import_source(write_source_with_csv(tmp_path, content))
    assert load_pairs(subset) == make_expected_pairs(IMAGES[:3], ["cat", "déer", 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.encode("cp1252"), "CSV UTF-8"),
        (CSV.encode("utf-16"), "CSV UTF-8"),
        ("", "no column file_name"),
        ("file_name,label\n", "no rows"),
        (CSV.replace("cat", "cat, tabby"), "line 2 has more cells"),
        (CSV.replace("label", "label,Label"), "the same name"),
        (CSV.removesuffix("c.png,3\n"), "no label for c.png"),
        (CSV.replace(",3", ",#DIV/0!"), "no label for c.png"),
        (CSV.replace(",3", ",#N/A"), "no label for c.png"),
        (CSV.replace(",3", ",Cat"), "Cat and cat, which differ only in spelling"),
        (CSV + "c.png,4\n", "both 3 and 4"),
        (CSV + "d.png,4\n", "missing images that metadata.csv lists: d.png"),
    ],
)
def test_invalid_csv_is_rejected_with_cause(content, message, tmp_path):
    assert_import_rejected(write_source_with_csv(tmp_path, content), message)
