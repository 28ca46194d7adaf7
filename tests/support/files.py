"""Editing and reading the files of a study."""

from pathlib import Path


def append_text(path, text):
    Path(path).write_text(Path(path).read_text() + text)


def replace_text(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def get_modification_times(study, name):
    """Return the times of all files called `name` under work/, to detect repeated jobs."""
    files = Path(study, "work").rglob(name)
    return {str(path.relative_to(study)): path.stat().st_mtime_ns for path in files}


def read_directory(directory):
    """Return the content and modification time of each file, excluding .snakemake/."""
    files = (path for path in Path(directory).rglob("*") if ".snakemake" not in path.parts)
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def read_weight_files(directory):
    """Return the content of all final weight files under `directory`."""
    files = Path(directory).rglob("*tor.safetensors")
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}
