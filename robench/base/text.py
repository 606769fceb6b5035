"""Decoding text files, whichever common encoding they were saved in."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def text_of(data: bytes) -> str | None:
    """Decode UTF-8, UTF-16 or cp1252, with Unix line ends. Return None for binary data."""
    from charset_normalizer import from_bytes

    # The library would reject a table of numbers as garbled text, so its threshold is disabled.
    found = from_bytes(data, cp_isolation=_ENCODINGS, threshold=99, preemptive_behaviour=False)
    if (best := found.best()) is None or "\0" in (text := str(best)):
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n")
