"""Keeping the submitter's folders, and so their user name, out of an entry."""

import re
from pathlib import Path

from robench.store.blocks import key_of

# From the root of a path to its last separator. An option's value ends at the next key.
_FOLDERS = re.compile(
    r"""(?:^|(?<=[=\s('"\[]))(?:file:|~[\w.-]*|[A-Za-z]:|\.\.?)?[/\\](?!\s)"""
    r"(?:(?:(?!,[\w-]+=).)*[/\\])?"
)


def without_folders(text: str) -> str:
    """Of each path in it, only the last part."""
    if len((home := Path.home()).parts) > 1:
        text = re.sub(rf"{re.escape(str(home))}(?![\w.-])", "~", text)
    return _FOLDERS.sub("", text)


def public_id(name: str) -> str:
    """A sample's id. Two files of one name stay apart."""
    short = without_folders(name)
    return name if short == name else f"{short}-{key_of(name)[:8]}"
