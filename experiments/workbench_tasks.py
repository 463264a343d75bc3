"""Two fixed samples of WorkBench: the tasks that a model is measured on, and those whose runs may be read.

    python -m experiments.workbench_tasks {measured,read}

It prints the ids with commas, for `--tasks`. The samples share no template, and both cover all six domains.
"""

import argparse
from random import Random

SEED = 0
ROWS_PER_TEMPLATE = 10
"""The benchmark lists the tasks of one template together."""
SIZES = {
    # templates, measured tasks, read tasks
    "analytics": (12, 4, 1),
    "calendar": (11, 4, 2),
    "customer_relationship_manager": (8, 4, 2),
    "email": (9, 4, 2),
    "multi_domain": (21, 6, 2),
    "project_management": (8, 4, 1),
}


def draw() -> tuple[list[str], list[str]]:
    """The measured ids and the read ids, each task of another template."""
    random = Random(SEED)
    measured, read = [], []
    for domain, (templates, to_measure, to_read) in SIZES.items():
        chosen = random.sample(range(templates), to_measure + to_read)
        rows = [template * ROWS_PER_TEMPLATE + random.randrange(ROWS_PER_TEMPLATE) for template in chosen]
        ids = [f"{domain}#{row:04}" for row in rows]
        measured += ids[:to_measure]
        read += ids[to_measure:]
    return sorted(measured), sorted(read)


MEASURED, READ = draw()


def main() -> None:
    samples = {"measured": MEASURED, "read": READ}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sample", choices=samples)
    print(",".join(samples[parser.parse_args().sample]))


if __name__ == "__main__":
    main()
