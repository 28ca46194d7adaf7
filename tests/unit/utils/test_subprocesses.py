"""`run_in_subprocess`."""

import os

from pconv.utils.subprocesses import run_in_subprocess


def test_environment_extends_that_of_the_parent():
    environment = {"PCONV_TEST_VALUE": "1"}
    assert run_in_subprocess(os.getenv, "PCONV_TEST_VALUE", environment=environment) == "1"
    assert run_in_subprocess(os.getenv, "PATH", environment=environment) == os.environ["PATH"]
    assert "PCONV_TEST_VALUE" not in os.environ
