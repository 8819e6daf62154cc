"""Print the rows of Markdown tables."""


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: object) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")
