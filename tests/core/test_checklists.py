import pytest

from swarm.core.checklists import items_of
from swarm.features.memory.notes import Notes

SECTIONS = """# Tasks

The agent reads this file twice an hour.

## Active Tasks

<!-- Yours go here -->
{}
## Completed

- Renew the domain
"""
FRONT_MATTER = '---\ntitle: "Checklist"\nread_when:\n  - Setting up\n---\n\n# HEARTBEAT.md\n{}'


@pytest.mark.parametrize("template", [SECTIONS, SECTIONS.replace("Active T", "active  t"), FRONT_MATTER])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_template_is_empty_until_it_has_an_item_and_an_added_one_is_read(template, newline):
    empty = template.format("").replace("\n", newline)
    assert items_of(empty) == ""
    notes = Notes(empty.encode())
    notes.add("Water the fern", is_task=True)
    assert items_of(notes.text).removeprefix("# HEARTBEAT.md\n").strip() == "- Water the fern"


def test_the_active_section_keeps_its_own_headings_and_code():
    items = "### Disks\n```sh\n# all of them\ndf\n```\n- Say if one is full"
    assert items_of(SECTIONS.format(items)) == items


def test_a_completed_task_can_be_taken_up_again():
    notes = Notes(SECTIONS.format("").encode())
    notes.add("Renew the domain", is_task=True)
    assert items_of(notes.text) == "- Renew the domain"


def test_text_between_rules_is_no_front_matter():
    assert "the disk" in items_of("---\nCheck: the disk\n---\n")
    assert items_of("# HEARTBEAT.md\nKeep this file empty unless there is work.\ntasks: []") == ""
