"""Writers for each supported source format, using the library that usually produces it."""

import io
import json
import shutil
import zipfile
from functools import partial

import numpy as np
import pandas as pd
from PIL import Image
lazy import datasets
lazy from webdataset import ShardWriter


def encode_image(image, image_format="PNG", **options):
    """Encode a Pillow image. Any other value, such as encoded bytes, is returned unchanged."""
    if not isinstance(image, Image.Image):
        return image
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def write_files(directory, names, images):
    for name, image in zip(names, images, strict=False):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(encode_image(image))
    return directory


def make_hugging_face_dataset(images, labels=None, class_names=None, column="image"):
    columns = {column: list(map(encode_image, images))}
    features = {column: datasets.Image()}
    if labels is not None:
        columns["label"] = list(labels)
        features["label"] = (
            datasets.ClassLabel(names=class_names) if class_names else datasets.Value("int64")
        )
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def write_parquet(path, images, labels=None, class_names=None, column="image"):
    path.parent.mkdir(parents=True, exist_ok=True)
    make_hugging_face_dataset(images, labels, class_names, column).to_parquet(path)
    return path


# Each of the following takes a path without a suffix, images, and integer labels, and returns the
# path of the source.


def write_class_directories(path, images, labels):
    names = [f"{label}/{index:06}.png" for index, label in enumerate(labels)]
    return write_files(path, names, images)


def write_split_directories(path, images, labels):
    write_class_directories(path / "Train", images, labels)
    write_class_directories(path / "val", images[:2], labels)
    return write_files(path, ["TEST/0.png"], images)


def write_archive(path, images, labels, archive_format):
    write_class_directories(path, images, labels)
    archive = shutil.make_archive(path, archive_format, path.parent, path.name)
    shutil.rmtree(path)
    return path.parent / archive


def write_stylegan_zip(path, images, labels):
    names = [f"{index // 1000:05}/img{index:08}.png" for index in range(998, 998 + len(images))]
    pairs = None if labels is None else list(zip(names, labels, strict=False))
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        for name, image in zip(names, images, strict=True):
            archive.writestr(name, encode_image(image))
        archive.writestr("dataset.json", json.dumps({"labels": pairs}))
    return path.with_suffix(".zip")


def write_with_metadata(path, images, labels, metadata_format):
    names = [f"pictures/{index:06}.png" for index in range(len(images))]
    write_files(path / "train", names, images)
    frame = pd.DataFrame({"file_name": names, "label": pd.Series(labels)})
    writers = {
        "csv": frame.to_csv,
        "jsonl": partial(frame.to_json, orient="records", lines=True),
        "parquet": frame.to_parquet,
    }
    writers[metadata_format](path / f"train/metadata.{metadata_format}")
    return path


def write_single_parquet(path, images, labels):
    return write_parquet(path.with_suffix(".parquet"), images, labels)


def write_parquet_shards(path, images, labels):
    middle = len(images) // 2
    class_names = [str(index) for index in range(12)]
    for index, rows in enumerate([slice(middle), slice(middle, None)]):
        shard_path = path / f"data/train-0000{index}-of-00002.parquet"
        write_parquet(shard_path, images[rows], labels[rows], class_names)
    write_parquet(path / "data/test-00000-of-00001.parquet", images[:1], [-1], class_names)
    return path


def write_zipped_parquet(path, images, labels):
    write_parquet_shards(path, images, labels)
    return path.parent / shutil.make_archive(path, "zip", path)


def write_arrow_shards(path, images, labels):
    class_names = [str(index) for index in range(12)]
    train = make_hugging_face_dataset(images, labels, class_names)
    splits = datasets.DatasetDict({"train": train, "test": train.select([0])})
    splits.save_to_disk(path, num_shards={"train": 2, "test": 1})
    return path


def write_webdataset(path, images, labels, shard_size=5, suffix="png"):
    path.mkdir()
    with ShardWriter(str(path / "train-%06d.tar"), maxcount=shard_size, verbose=0) as writer:
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            sample = {"__key__": f"{index:06}", suffix: encode_image(image)}
            if label is not None:
                sample["cls"] = label
            writer.write(sample)
    return path


def write_npy(path, images, labels):
    path.mkdir()
    np.save(path / "train_images.npy", np.array(images))
    np.save(path / "train_labels.npy", np.array(labels, float if None in labels else int))
    return path / "train_images.npy"


def write_npz(path, images, labels):
    np.savez(path, np.array(images), np.array(labels, float))
    return path.with_suffix(".npz")


def write_keras_npz(path, images, labels):
    x, y = np.array(images), np.array(labels, float)[:, None]
    np.savez_compressed(path, x_test=x[:2], y_test=y[:2], x_train=x, y_train=y)
    return path.with_suffix(".npz")


WRITERS = {
    "class_directories": write_class_directories,
    "split_directories": write_split_directories,
    "zip": partial(write_archive, archive_format="zip"),
    "tar": partial(write_archive, archive_format="tar"),
    "tar.gz": partial(write_archive, archive_format="gztar"),
    "tar.bz2": partial(write_archive, archive_format="bztar"),
    "tar.xz": partial(write_archive, archive_format="xztar"),
    "metadata.csv": partial(write_with_metadata, metadata_format="csv"),
    "metadata.jsonl": partial(write_with_metadata, metadata_format="jsonl"),
    "metadata.parquet": partial(write_with_metadata, metadata_format="parquet"),
    "stylegan": write_stylegan_zip,
    "webdataset": write_webdataset,
    "parquet": write_single_parquet,
    "parquet_shards": write_parquet_shards,
    "zipped_parquet": write_zipped_parquet,
    "arrow": write_arrow_shards,
    "npy": write_npy,
    "npz": write_npz,
    "keras_npz": write_keras_npz,
}
