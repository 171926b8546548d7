"""What the docs name exists: links, commands, flags, config keys, scripts and make targets. Synopses and prose too."""

import json
import re
import runpy
import tomllib

import pytest
import torch
import typer

from tests.support import ROOT
from tests.test_docs import blocks
from trainkit.cli import app
from trainkit.registry import components
from trainkit.workflows.catalogue import option_rows

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def snippets(page):
    """Lines of shell, and inline code."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return ["".join(blocks(page, "(?:ba)?sh")), *re.findall(r"`([^`]+)`", prose)]


def found(page, pattern):
    return [match for snippet in snippets(page) for match in re.findall(pattern, snippet, re.MULTILINE)]


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="it lists the options of torch 2.13's optimizers")
def test_the_reference_is_current():
    written = runpy.run_path(ROOT / "docs/reference.py")["page"]()
    assert (ROOT / "docs/reference.md").read_text().splitlines() == written.splitlines(), "run `make reference`"


def test_the_readme_leads_to_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@each_page
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@each_page
def test_commands_and_flags(page):
    top = typer.main.get_command(app)
    flags = {
        name: {"--help", *(flag for one in command.params for flag in (*one.opts, *one.secondary_opts))}
        for name, command in {"": top, **top.commands}.items()
    }
    for name, rest in found(page, r"(?:^|-m |\()trainkit (\w*)([^#\n]*)"):
        assert set(re.findall(r"--[\w-]+", rest)) <= flags[name], (name, rest)
    if page.stem != "benchmarks":  # whose scripts have flags of their own
        assert set(found(page, r"^--[\w-]+")) <= set().union(*flags.values())
    for kind, name in found(page, r"^trainkit list ([a-z]+) ([a-z_]+)"):
        assert name in components(kind)


@each_page
def test_config_keys(page):
    data = {row[0] for task in components("data") for row in option_rows("data", task)}
    assert set(found(page, r"(?:^| )data\.([a-z_]+)(?:$|[=:])")) <= {"type", *data}
    attributes = {"rank", "stop_trigger", "observation"}  # of the object that is called `trainer` too
    keys = {row[0] for row in option_rows("trainer")}
    assert set(found(page, r"(?:^| )trainer\.(?!py$)([a-z_\d]+)(?:$|[=:])")) <= keys | attributes


@each_page
def test_make_targets_scripts_and_extras(page):
    assert set(found(page, r"^make ([\w-]+)")) <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
    for path in found(page, r"\b(?:benchmarks|configs|tests)/[\w./-]+"):
        assert (ROOT / path).exists(), path
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    named = [*found(page, r"^pip install .*\[(.*)\]"), *re.findall(r"`(\w+)` extra", page.read_text())]
    assert {extra for names in named for extra in names.split(",")} <= extras.keys()


@each_page
def test_json_and_toml(page):
    for block in blocks(page, "json"):
        assert json.loads(block.replace("{...}", "{}"))
    for block in blocks(page, "toml"):
        assert "trainkit.plugins" in tomllib.loads(block)["project"]["entry-points"]
