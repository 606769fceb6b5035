"""Text files as people save them."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def text_of(data: bytes) -> str | None:
    """The text in a file's bytes, whichever usual encoding it has, with Unix line ends; or None."""
    from charset_normalizer import from_bytes

    # A table of numbers is a mess by the library's measure, so that measure is set aside.
    found = from_bytes(data, cp_isolation=_ENCODINGS, threshold=99, preemptive_behaviour=False)
    if (best := found.best()) is None or "\0" in (text := str(best)):
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n")
