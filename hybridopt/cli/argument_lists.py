"""The parsing of options that take several values in one argument."""


def split_names(text: str) -> list[str]:
    """Split at commas only, since a name may contain spaces."""
    return [name.strip() for name in text.split(",") if name.strip()]


def split_words(*arguments: str) -> list[str]:
    """Split at commas and spaces."""
    return " ".join(arguments).replace(",", " ").split()
