"""Extract the code blocks of the README and the docs, and run them in the current study."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

from tests.support.files import append_text, replace_text
from tests.support.processes import ROOT, run_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK_OR_HEADING = re.compile(r"^```(\w*)\n(.*?)^```|^#+ ([^\n]*)", re.DOTALL | re.MULTILINE)
# The first line of a block that is the content of a file, such as "# params/x.yaml, at the end".
FILE_HEADER = re.compile(r"# (?P<path>\S+\.(?:py|yaml))(?:, at the end|, below `(?P<key>.*)`)?\n")
INTERPRETERS = {"sh": ("bash", "-ec"), "python": ("python", "-c")}


class CodeBlock(NamedTuple):
    language: str
    code: str


def extract_examples():
    """Return the code blocks by (page name, heading). `text` blocks are output, and are skipped."""
    examples = {}
    for page in PAGES:
        for language, code, heading in BLOCK_OR_HEADING.findall(page.read_text()):
            if heading:
                section = (page.stem, heading)
            elif language != "text":
                examples.setdefault(section, []).append(CodeBlock(language, code))
    return examples


EXAMPLES = extract_examples()


def shorten_runs(params_text):
    """Return `params_text` with four iterations, one seed and an extractor without weights."""
    params_text = re.sub(r"iterations: [\d_]+", "iterations: 4", params_text)
    params_text = params_text.replace("every: 500", "every: 2")
    params_text = params_text.replace("seeds: [0, 1]\n", "seeds: [0]\n")
    offline_settings = "evaluate: {samples: 70, extractor: random}\nseeds: [0]"
    return re.sub(r"evaluate: {samples.*", offline_settings, params_text)


def run_example(block, home_directory):
    """Execute `block` and return its output, or write it to the file that its first line names."""
    header = FILE_HEADER.match(block.code)
    if header is None:
        environment = {"HOME": str(home_directory)}
        return run_command(*INTERPRETERS[block.language], block.code, env=environment)
    path = Path(header["path"])
    if header["key"]:
        key_line = f"\n{header['key']}\n"
        replace_text(path, key_line, key_line + block.code)
    else:
        path.touch()
        append_text(path, shorten_runs(block.code))
    return ""


def find_tested_sections(test_source):
    """Return each section that a test function in `test_source` reads as EXAMPLES[page, heading].

    A test can read it directly, or through module-level constants and functions.
    """
    definitions = {}
    for node in ast.parse(test_source).body:
        if isinstance(node, ast.FunctionDef):
            definitions[node.name] = node
        elif isinstance(node, ast.Assign):
            definitions[ast.unparse(node.targets[0])] = node.value

    sections = set()
    pending_names = [name for name in definitions if name.startswith("test_")]
    while pending_names:
        definition = definitions.pop(pending_names.pop(), None)
        if definition is None:
            continue
        for node in ast.walk(definition):
            match node:
                case ast.Name(id=name):
                    pending_names.append(name)
                case ast.Subscript(
                    value=ast.Name(id="EXAMPLES"),
                    slice=ast.Tuple(elts=[ast.Constant(value=page), ast.Constant(value=heading)]),
                ):
                    sections.add((page, heading))
    return sections
