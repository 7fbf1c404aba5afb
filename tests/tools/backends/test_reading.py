"""Documents, images and skills' scripts, on every back end."""

import re

import pytest

from tests.support.documents import pdf, workbook
from tests.support.model import call
from tests.support.pictures import color_at, images_in, is_upright, photo, picture
from tests.support.tools import SHELL, results

pytestmark = pytest.mark.parametrize("backend", ["local", "sandbox", "ssh", "docker"], indirect=True)


def test_documents_and_images_are_read_and_a_damaged_one_costs_only_its_call(site, model, backend):
    site.configure({"backend": backend}, models={"default": {"images": True}})
    lease = pdf("Rent: 900", picture("blue"))
    files = {"lease": lease, "cut.pdf": lease[:200], "a.jpg": photo((400, 300)), "a.bin": bytes(9)}
    for name, data in (files | {"a.xlsx": workbook(A=[[1]], B=[["x"], ["y"], ["z"]])}).items():
        (site.workspace / name).write_bytes(data)
    site.start()
    rows = call("read_file", path="a.xlsx", sheet="B", start_line=2, end_line=2, line_numbers=True)
    told = results(
        site, *(call("read_file", path=name) for name in files), rows, call("read_file", path="lease", pages=1)
    )
    assert told[0].startswith(
        "[Page 1 of 2]\nRent: 900\n\n[Page 2 of 2, a scan or a picture]\n[Image page-2.png, scaled"
    )
    assert told[1] == "Error: cut.pdf cannot be read: it is damaged or incomplete."
    assert told[3] == "Error: a.bin is not a text file. Nor is it an image, PDF, DOCX or XLSX."
    assert told[4].endswith('[Sheet "B", 3 rows]\n2\t| y |') and told[5] == "[Page 1 of 2]\nRent: 900"
    page, image = images_in(model.requests[-1])
    assert color_at(page) == (0, 0, 1) and is_upright(image)


def test_a_skills_script_runs_with_its_files_and_in_its_latest_version(site, backend):
    site.configure(SHELL | {"backend": backend, "tools": ["shell", "files", "skills"]})
    (scripts := site.home.path / "skills/greet/scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\ndescription: Greets.\n---\nRun `cd / && {baseDir}/scripts/greet.sh`")
    (scripts / "greet.sh").write_text('#!/bin/sh\ncat "$(dirname "$0")/../name.txt"')
    (scripts / "greet.sh").chmod(0o755)
    site.start()

    def follow(request):
        return call("shell", command=re.search("`(.*)`", request.results[0])[1])

    for name in ("Ann", "Bob"):
        (scripts.parent / "name.txt").write_text(name)
        told = results(site, call("skills", name="greet"), follow, call("search_files", text=name))
        assert told[1] == f"{name}\n[exit status 0]" and "name.txt" not in told[2]
