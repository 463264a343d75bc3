"""How often does a read node find both of a HotpotQA question's paragraphs? No model is called.

python -m experiments.following --data dev_distractor.json
"""

import argparse
import time
from pathlib import Path
from statistics import fmean

from experiments.plan_checks import print_table
from inherit_mas.benchmarks.hotpotqa.questions import read_questions
from inherit_mas.retrieval import Corpus
from inherit_mas.retrieval.follow import followed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    questions = list(read_questions([parser.parse_args().data]))
    corpus = Corpus.in_memory(paragraph for question in questions for paragraph in question.context or ())
    corpus.search("so that building the index is not timed")
    rows = []
    for name, is_followed in (("The first search's five", False), ("The read node's four", True)):
        started, has_both = time.process_time(), []
        for question in questions:
            text = question.question
            found = followed(corpus, text, [text], 4) if is_followed else corpus.search(text, 5)
            wanted = {title for title, _ in question.supporting_facts or ()}
            has_both.append(wanted <= {paragraph.title for paragraph in found})
        milliseconds = 1000 * (time.process_time() - started) / len(questions)
        rows.append([name, f"{fmean(has_both):.0%}", f"{milliseconds:.1f} ms"])
    print_table([f"{len(questions):,} questions", "Both are there", "CPU"], rows)


if __name__ == "__main__":
    main()
