"""Fixed samples of WorkBench: two that a model is measured on, and one whose runs may be read.

    python -m experiments.workbench_tasks {measured,further,read}

It prints the ids with commas, for `--tasks`. The samples share no template, and each covers all six domains.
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


def draw() -> tuple[list[str], list[str], list[str]]:
    """The measured ids, the read ids, and a further id from every template that those leave."""
    random, for_further = Random(SEED), Random(SEED + 1)
    measured, read, further = [], [], []
    for domain, (templates, to_measure, to_read) in SIZES.items():
        chosen = random.sample(range(templates), to_measure + to_read)
        ids = [_task_of(domain, template, random) for template in chosen]
        measured += ids[:to_measure]
        read += ids[to_measure:]
        further += [_task_of(domain, template, for_further) for template in range(templates) if template not in chosen]
    return sorted(measured), sorted(read), further


def _task_of(domain: str, template: int, random: Random) -> str:
    return f"{domain}#{template * ROWS_PER_TEMPLATE + random.randrange(ROWS_PER_TEMPLATE):04}"


MEASURED, READ, FURTHER = draw()


def main() -> None:
    samples = {"measured": MEASURED, "further": FURTHER, "read": READ}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sample", choices=samples)
    print(",".join(samples[parser.parse_args().sample]))


if __name__ == "__main__":
    main()
