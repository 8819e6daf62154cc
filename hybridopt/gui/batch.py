"""The job of the Batch tab: the features of several functions, dimensions and instances."""

from itertools import product
from typing import NamedTuple

from hybridopt.gui.analysis import FeatureSettings, compute_sample_features
from hybridopt.gui.deadline import Deadline
from hybridopt.gui.fields import parse_integer, parse_integer_ranges
from hybridopt.gui.problems import MAX_INSTANCE, MAX_VARIABLES, TEST_FUNCTIONS, CatalogSource
from hybridopt.gui.samples import MAX_SEED, SampleSettings, create_sample, parse_point_count

MAX_SAMPLES = 2000


class BatchSettings(NamedTuple):
    """The unparsed fields that determine a batch."""

    function_names: tuple[str, ...]
    dimensions: str
    instances: str
    replication_count: float | None
    point_count: float | None
    design: str
    seed: float | None
    features: FeatureSettings


class Batch(NamedTuple):
    description: str
    rows: list[dict[str, str | float]]  # function, variables, instance and replication, then the features
    features_by_problem: dict[str, list[dict[str, float]]]
    warnings: list[str]


def compute_batch(settings: BatchSettings, deadline: Deadline) -> Batch:
    """Compute a row per sample. A failed sample becomes a warning, and a timeout keeps the finished rows."""
    if not settings.function_names:
        raise ValueError("Functions is empty. Select at least one.")
    dimensions = parse_integer_ranges(settings.dimensions, "Variables", MAX_VARIABLES)
    instances = parse_integer_ranges(settings.instances, "Instances", MAX_INSTANCE)
    replication_count = parse_integer(settings.replication_count, "Replications", 1, MAX_SAMPLES)
    point_count = parse_point_count(settings.point_count)
    first_seed = parse_integer(settings.seed, "Seed", 0, MAX_SEED - replication_count + 1)
    cases = [
        (name, instance)
        for name in settings.function_names
        for instance in ([1] if name in TEST_FUNCTIONS else instances)
    ]
    if (sample_count := len(cases) * len(dimensions) * replication_count) > MAX_SAMPLES:
        raise ValueError(f"the batch has {sample_count:,} samples, over the limit of {MAX_SAMPLES:,}")
    description = (
        f"{', '.join(settings.function_names)}; variables: {settings.dimensions}; instances: "
        f"{settings.instances}; replications: {replication_count}; seed {first_seed}"
    )
    batch = Batch(description, [], {}, [])
    for (name, instance), dimension, index in product(cases, dimensions, range(replication_count)):
        source = CatalogSource(name, dimension, instance)
        try:
            deadline.raise_if_expired()
            sample = create_sample(SampleSettings(source, point_count, settings.design, first_seed + index))
            analysis = compute_sample_features(sample, settings.features, deadline)
        except ValueError as error:
            batch.warnings.append(f"Skipped {name}, d={dimension}: {error}")
        except TimeoutError as error:
            batch.warnings.append(f"Only {len(batch.rows)} of {sample_count} samples finished: {error}")
            break
        else:
            keys: dict[str, str | float] = {
                "function": name,
                "variables": dimension,
                "instance": instance,
                "replication": index + 1,
            }
            batch.rows.append(keys | analysis.features)
            label = f"{name}, d={dimension}" if len(dimensions) > 1 else name
            batch.features_by_problem.setdefault(label, []).append(analysis.features)
            batch.warnings.extend(analysis.warnings)
    if not batch.rows:
        raise ValueError(f"the batch has no result. {batch.warnings[0]}")
    return batch._replace(warnings=list(dict.fromkeys(batch.warnings)))
