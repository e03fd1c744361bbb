"""Rewrites a generated table in a page of the manual."""

import re


def replace_table(page, name, text):
    """The table stands between the comments `<!-- NAME -->` and `<!-- end -->`."""
    pattern = rf"(?s)(?<=<!-- {re.escape(name)} -->\n).*?(?=<!-- end -->)"
    content, found = re.subn(pattern, lambda _: f"\n{text}\n\n", page.read_text(), count=1)
    if not found:
        raise SystemExit(f"{page} has no place for the table {name}")
    page.write_text(content)
