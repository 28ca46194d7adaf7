"""The git configuration that `pconv init` writes."""

import pytest

from pconv.commands.init import init_study
from tests.support.processes import run_command


@pytest.mark.parametrize("existing_attributes", ["", "* text=auto"])
def test_checkout_with_autocrlf_preserves_bytes(existing_attributes, tmp_path):
    (tmp_path / ".gitattributes").write_text(existing_attributes)
    init_study(tmp_path)
    contents = {"unix.txt": b"a\nb\n", "windows.txt": b"a\r\nb\r\n"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for arguments in (["init"], ["add", "-A"], ["checkout-index", "--all", "--prefix=clone/"]):
        run_command("git", "-c", "core.autocrlf=true", *arguments, cwd=tmp_path)
    assert {name: (tmp_path / "clone" / name).read_bytes() for name in contents} == contents
