"""Parsing of the cost in a program's standard output."""

import re

from hybridopt.cli.specs import NUMBER, parse_number

VALUE = rf"(?:{NUMBER}|[-+]?(?:infinity|inf|nan)\b)"
ANSI_ESCAPE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
CLOSING_CHARACTERS = " \t])}\"'.;%"
# Text whose digits are not values: a date, a time of day, and the index with which R prints a vector.
NON_VALUE = re.compile(r"\b\d{4}[-/]\d\d[-/]\d\dT?|(?<!\d)\d?\d:\d\d:\d\d(?:[.,]\d+)?|^\s*\[1\]")
FINAL_VALUE = re.compile(rf"""(?<![^ \t=:(\[{{"']){VALUE}\Z""", re.IGNORECASE)
ANY_VALUE = re.compile(rf"(?<![\w.]){VALUE}", re.IGNORECASE)
# The end of a number in another notation, such as 1,234.5, 1/3, 1.0-100, 2×10⁻³ or 1.2k.
FINAL_NUMERIC_TOKEN = re.compile(
    r"""(?<![^\s=:(\[{"'])[eE]?[^\w\s]{0,3}\d\S{0,60}(?:(?<=[\d⁰¹²³⁴-⁹])|(?<=\d[kKMG]))\Z"""
)
# A sign or an inequality that a space separates from the final number.
DETACHED_OPERATOR = re.compile(r"(?:[-–<≤≥±]|(?<![-=>])>|[<>]=)\s*\Z")
# The word before a number, as in `loss=`, `"cost": "`, `error is`, `f(x) =` and `loss: np.float64(`.
LABEL = re.compile(
    r"""(?<!\w)(?!(?:of|to|and|or)\b)(?P<word>[^\W\d]\w*?)(?:\s*\([^()]*\)|\s+(?:value|is|was|of)){0,2}["']?\s*[=:\s]\s*"""
    r"""(?:[\w.]+\()?["'(\[]*\Z""",
    re.IGNORECASE,
)
COST_LABEL = re.compile(
    r"\w*(cost|loss|objective|error|score|fitness|accuracy|result|reward|residual|metric)\w*"
    r"|(\w+_)?(f|fx|fun|fval|obj|err|acc|r?mse|mae|auc|value)",
    re.IGNORECASE,
)
IDENTIFIER_LABEL = re.compile(
    r"cuda|gpu|cpu|mps|xpu|device|rank|pid|port|seed|line|code|status|epoch|step|version", re.IGNORECASE
)
# The words of a line with statistics of the run, which programs print after their result.
STATISTICS_WORD = re.compile(
    r"(?<![^\W_])((run|wall|cpu)?time|elapsed|duration|seconds|took|(done|finished|completed) in|real|sys"
    r"|memory|iterations|evaluations|warnings)(?![^\W_])",
    re.IGNORECASE,
)
COUNTER = re.compile(
    r"\b(?:epoch|step|iter|iteration|generation|trial|run|fold|seed)\W{1,3}\d+(?:(?:/| of )\d+)?(?![\d.])"
    r"|\b\d+ (?:epochs|steps|iterations|generations)\b|\[\d+/\d+\]",
    re.IGNORECASE,
)
MAPPING_OPERATOR = re.compile(r"(?:\)\s*=|[-=]>)\s*\Z")  # as in f(0.3) = 0.5 and 0.3 -> 0.5
MAX_LABEL_LENGTH = 80  # characters before a number that are searched for its label


def get_last_line(output: str) -> str:
    """Return the last line that is not blank, as a terminal would show it."""
    return re.split(r"[\n\r\b]", ANSI_ESCAPE.sub("", output).rstrip())[-1]


def read_cost(output: str) -> float | None:
    """Return the number that ends the output, or None if there is none or it is ambiguous.

    The number is ambiguous if it may be a part of a longer number, if its label marks it as an identifier,
    or if the line has other numbers and no label singles it out as the cost.
    """
    line = _normalize_last_line(output)
    match = FINAL_VALUE.search(line)
    if match is None:
        return None
    prefix = line[: match.start()]
    label = _find_label(prefix)
    if DETACHED_OPERATOR.search(prefix) or (IDENTIFIER_LABEL.fullmatch(label) and _is_integer(match[0])):
        return None
    if ANY_VALUE.search(prefix) and not _is_labelled_as_cost(prefix, label):
        return None
    return parse_number(match[0])


def read_labelled_cost(line: str) -> float | None:
    """As `read_cost`, but the number must stand alone, or follow a counter or a word such as "loss"."""
    if (cost := read_cost(line)) is None:
        return None
    prefix = FINAL_VALUE.sub("", _normalize_last_line(line))
    is_alone = not any(map(str.isalnum, prefix))
    return cost if is_alone or COUNTER.search(prefix) or COST_LABEL.fullmatch(_find_label(prefix)) else None


def find_earlier_cost_line(output: str) -> str | None:
    """Return the last line with a labelled cost, if the output ends with a statistic such as its run time."""
    *lines, last_line = ANSI_ESCAPE.sub("", output).rstrip().splitlines() or [""]
    if not STATISTICS_WORD.search(last_line) or read_labelled_cost(last_line) is not None:
        return None
    return next((line for line in reversed(lines) if read_labelled_cost(line) is not None), None)


def has_final_number(output: str) -> bool:
    """Return whether the output ends with a number in any notation, whether or not `read_cost` accepts it."""
    line = _normalize_last_line(output)
    return bool(FINAL_VALUE.search(line) or FINAL_NUMERIC_TOKEN.search(line))


def _normalize_last_line(output: str) -> str:
    return NON_VALUE.sub(" | ", get_last_line(output).replace("−", "-")).rstrip(CLOSING_CHARACTERS)


def _is_integer(text: str) -> bool:
    return text.lstrip("+-").isdecimal()


def _find_label(prefix: str) -> str:
    match = LABEL.search(prefix[-MAX_LABEL_LENGTH:])
    return match["word"] if match else ""


def _is_labelled_as_cost(prefix: str, label: str) -> bool:
    """Return whether the number after `prefix` is the only one on its line that can be the cost."""
    remainder = COUNTER.sub("|", prefix)
    other_values = list(ANY_VALUE.finditer(remainder))
    if not other_values:  # "step 1 000" has digit groups, and "step 1: 0.25" does not
        return bool(label) or prefix.endswith((": ", "] "))
    if any(COST_LABEL.fullmatch(_find_label(remainder[: value.start()])) for value in other_values):
        return False
    if MAPPING_OPERATOR.search(prefix):
        return True
    has_leading_value = not remainder[: other_values[0].start()].strip() and "." in other_values[0][0]
    return bool(COST_LABEL.fullmatch(label)) and not has_leading_value
