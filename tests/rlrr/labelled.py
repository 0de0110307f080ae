"""The detector against labelled sentences: python -m tests.rlrr.labelled SENTENCES.jsonl"""

import re
import sys
import time
from pathlib import Path

from sklearn.metrics import confusion_matrix, f1_score

from common.data.question import Question
from common.evaluation.tables import markdown_table
from rlrr.detector import Detector
from rlrr.encoder import DEFAULT_ENCODER, Encoder
from rlrr.exemplars import read_exemplars
from rlrr.reading import Reader
from tests.helpers import group_of, read_jsonl

# The baseline. The first that matches decides.
KEYWORDS = {
    "backtrack": r"\b(wait|mistake|misread|wrong|reconsider|re-?evaluate|instead|actually|oops)",
    "guess": r"\b(closest|most likely|guess|probably|best (fit|match)|nearest|plausible)",
    "verify": r"\b(check|verif|confirm|make sure|consistent|matches)",
    "eliminate": r"\b(option|choice|rule[sd]? out|eliminat|incorrect)|^\W*\(?[a-e][.):]",
    "plan": r"\b(let's|let me|need to|first|next|will|to (find|solve|determine)|step \d)",
    "none": r"\banswer\b|boxed",
    "observe": r"\b(given|shows?|image|figure|diagram|picture|see|states?)\b",
    "deduce": r"\b(so|therefore|thus|hence|since|because|means|then)\b|=",
}


def by_keywords(sentence):
    matching = (label for label, rule in KEYWORDS.items() if re.search(rule, sentence, re.I))
    return next(matching, "none")


def by_detector(sentences, encoder):
    detector = Detector.fit(read_exemplars(), encoder)
    return detector.predict(sentences, encoder.embed(detector.views(sentences)))


def read_labelled(path):
    rows = read_jsonl(path)
    return [row["text"] for row in rows], [row["label"] for row in rows]


def sentences_a_second(sentences, encoder):
    """All that a step does: splitting, embedding, labelling and judging."""
    reader = Reader(read_exemplars(), encoder)
    reader.load()
    responses = ["\n".join(sentences[at : at + 12]) for at in range(0, len(sentences), 12)]
    group = group_of(responses, Question("q", "What is x?", ("1", "2"), "A"))
    started = time.perf_counter()
    (readings,) = reader.read([group])
    return sum(len(reading.sentences) for reading in readings) / (time.perf_counter() - started)


def main(path, name=DEFAULT_ENCODER):
    (sentences, labels), encoder = read_labelled(Path(path)), Encoder(name)
    found, names = by_detector(sentences, encoder), sorted(KEYWORDS)
    ours, keywords = (
        f1_score(labels, guesses, labels=names, average=None)
        for guesses in (found, list(map(by_keywords, sentences)))
    )
    table = zip(names, ours, keywords, confusion_matrix(labels, found, labels=names), strict=True)
    rows = [[label, f"{a:.2f}", f"{b:.2f}", *map(str, row)] for label, a, b, row in table]
    rows.append(["macro", f"{ours.mean():.3f}", f"{keywords.mean():.3f}", *[""] * len(names)])
    print(markdown_table(["Label", "F1", "Keywords", *names], rows))
    print(f"{sentences_a_second(sentences, encoder):.0f} sentences a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
