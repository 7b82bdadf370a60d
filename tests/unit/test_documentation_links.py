"""The relative links and anchors of the Markdown pages."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.documentation import remove_code_blocks
from tests.support.environment import PROJECT_ROOT

PAGE_PATHS = [
    path for pattern in ("*.md", "docs/*.md", "ppdm_net/data/*.md") for path in sorted(PROJECT_ROOT.glob(pattern))
]


def list_anchors(page_path):
    """Return the anchors that GitHub generates for the headings. A repeated one gets the suffix -1, -2 and so on."""
    headings = re.findall(r"^#+ (.+)$", remove_code_blocks(page_path.read_text()), re.MULTILINE)
    slug_counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{index}" if index else slug for slug, count in slug_counts.items() for index in range(count)}


def find_broken_links(page_path):
    text = re.sub(r"`[^`\n]*`", "", remove_code_blocks(page_path.read_text()))
    broken_links = []
    for link in re.findall(r"\]\(([^)\s]+)\)", text):
        url = urlsplit(link)
        if url.scheme:
            continue
        target_path = page_path.parent / url.path if url.path else page_path
        if not target_path.exists() or (url.fragment and url.fragment not in list_anchors(target_path)):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: str(path.relative_to(PROJECT_ROOT)))
def test_every_relative_link_and_anchor_resolves(page_path):
    assert find_broken_links(page_path) == []


def test_a_missing_file_or_anchor_is_detected():
    page_path = Path("page.md")
    page_path.write_text(
        "# The `where` key\n```sh\n# comment\n```\n"
        "[a](#the-where-key) [`b`](page.md) [c](absent.md) [d](page.md#comment) `[e](code.md)`\n"
    )
    assert find_broken_links(page_path) == ["absent.md", "page.md#comment"]
