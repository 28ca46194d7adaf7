"""Sources in zip and tar archives: links, size limits and shards."""

import io
import os
import shutil
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pconv.data import archives
from tests.support.dataset_writers import WRITERS, encode_image, write_files
from tests.support.subsets import (
    IMAGES,
    LABELS,
    assert_import_rejected,
    import_source,
    load_pairs,
    make_expected_pairs,
)

PNG = encode_image(IMAGES[1])


def write_tar(path, members):
    """`members` maps each name to its bytes or, for a symlink, to the target as a string."""
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type = tarfile.SYMTYPE
                member.linkname = content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return path


def test_tar_truncated_between_members_is_rejected(tmp_path):
    source = WRITERS["tar"](tmp_path / "source", IMAGES, LABELS)
    with tarfile.open(source) as archive:
        os.truncate(source, archive.getmembers()[-1].offset)
    assert_import_rejected(source, "end-of-archive marker is missing")


def test_members_outside_archive_are_skipped(tmp_path):
    outside_path = write_files(tmp_path, ["outside.png"], IMAGES) / "outside.png"
    members = {
        "a.png": PNG,
        "b.png": "a.png",
        "c.png": str(outside_path),
        "../../../../../up.png": PNG,
    }
    subset = import_source(write_tar(tmp_path / "in/a.tar.gz", members))
    assert subset.load_keys() == ["a.png", "b.png"]
    assert (subset.load_images() == IMAGES[1]).all()
    assert "c.png" in subset.format_summary()
    assert "up.png" in subset.format_summary()
    assert list(tmp_path.rglob("*.png")) == [outside_path]


def test_absolute_member_name_is_not_written_to_disk(tmp_path):
    source = write_tar(tmp_path / "in/a.tar", {f"{tmp_path}/absolute.png": PNG})
    assert import_source(source).count == 1
    assert not list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.npz", "a.parquet"])
def test_excessive_compression_ratio_is_rejected(name, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1000)
    path = tmp_path / name
    zeros = bytes(4_000_000)
    if name == "a.zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.png", zeros)
    elif name == "a.tar.gz":
        write_tar(path, {"a.png": zeros})
    elif name == "a.npz":
        np.savez_compressed(path, np.zeros((999, 32, 32, 3), np.uint8))
    else:
        pq.write_table(pa.table({"image": [zeros]}), path, compression="zstd")
    assert_import_rejected(path, f"{name} exceeds the maximum uncompressed size: 100 times")


def test_shards_with_same_member_names_lose_no_images(tmp_path):
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        members = {"0.png": encode_image(image), "0.cls": b"%d" % label}
        write_tar(tmp_path / f"source/{index:05}.tar", members)
    assert load_pairs(import_source(tmp_path / "source")) == make_expected_pairs()


def test_unrelated_archives_are_not_merged(tmp_path):
    for name in ("cropped", "full"):
        WRITERS["zip"](tmp_path / "source" / name, IMAGES, LABELS)
    assert_import_rejected(tmp_path / "source", "several archives")


def test_archive_is_not_merged_with_shards(tmp_path):
    source = WRITERS["webdataset"](tmp_path / "source", IMAGES, LABELS)
    shutil.copy(WRITERS["zip"](tmp_path / "full", IMAGES, LABELS), source / "train.zip")
    assert_import_rejected(source, "several archives")
