"""Recall, false alarms and speed of redaction, beside Presidio's pattern recognisers where they are installed.

Usage: python benchmarks/redaction.py DATA_FOLDER [--show]

DATA_FOLDER holds pii/sample.jsonl and tickets/. `--show` lists our misses and false alarms.
"""

import csv
import importlib.util
import json
import re
import sys
import time
from pathlib import Path

from agentcore.spec.redaction import KINDS, redact_text

SENTENCES = Path(__file__).parent / "sentences"
LABELS = {
    "EMAIL_ADDRESS": "email",
    "CREDIT_CARD": "card",
    "US_SSN": "ssn",
    "IBAN_CODE": "iban",
    "PHONE_NUMBER": "phone",
}


def agentcore(text):
    return redact_text(text, KINDS)


def load_presidio():
    import tldextract
    from presidio_analyzer import predefined_recognizers as known

    # Its email check would otherwise download the public suffix list.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    names = ("Email", "CreditCard", "UsSsn", "Iban", "Phone")
    recognisers = [getattr(known, f"{name}Recognizer")() for name in names]

    def presidio(text):
        for find in [find for each in recognisers for find in each.analyze(text, each.supported_entities, None)]:
            text = text[: find.start] + "#" * (find.end - find.start) + text[find.end :]
        return text

    return presidio


def labelled_values(data):
    """(text, value) pairs by kind."""
    by_kind = {kind: [] for kind in LABELS.values()}
    for record in pii_records(data):
        for span in record["spans"]:
            if span["type"] in LABELS:
                by_kind[LABELS[span["type"]]].append((record["text"], record["text"][span["start"] : span["end"]]))
    return by_kind


def pii_records(data):
    return [json.loads(line) for line in (data / "pii/sample.jsonl").read_text("utf-8").splitlines()]


def ticket_requests(data):
    requests = []
    for name, column in (("banking77", "text"), ("bitext", "instruction")):
        with (data / f"tickets/{name}.csv").open(encoding="utf-8", newline="") as file:
            requests += [row[column] for row in csv.DictReader(file)]
    return requests


def sentences(name):
    return [line.split("\t")[1] for line in (SENTENCES / f"{name}.tsv").read_text("utf-8").splitlines()]


def typed_values(name):
    """The personal value of each sentence stands between « and »."""
    return [(text.replace("«", "").replace("»", ""), text.split("«")[1].split("»")[0]) for text in sentences(name)]


def is_hidden(redact, text, value):
    """No four characters of the value in a row are left, beyond those that the rest of the text has too."""
    redacted, rest = re.sub(r"\[REDACTED_\w+\]", "", redact(text)), text.replace(value, "\0")
    parts = (value[start : start + 4] for start in range(len(value) - 3))
    return all(redacted.count(part) <= rest.count(part) for part in parts)


def megabytes_per_second(redact, texts):
    timings = []
    for _ in range(5):
        started = time.process_time()
        for text in texts:
            redact(text)
        timings.append(time.process_time() - started)
    return sum(len(text.encode()) for text in texts) / 1e6 / min(timings)


def report(redact, data, show):
    print(f"\n{redact.__name__}")
    typed = {name: typed_values(name) for name in ("personal-tuning", "personal-fresh")}
    for name, pairs in (labelled_values(data) | typed).items():
        missed = [text for text, value in pairs if not is_hidden(redact, text, value)]
        print(f"  hidden   {name:16} {len(pairs) - len(missed)} of {len(pairs)}", *missed * show, sep="\n      ")
    ordinary = {name: sentences(name) for name in ("ordinary-tuning", "ordinary-fresh")}
    for name, texts in ({"tickets": ticket_requests(data)} | ordinary).items():
        changed = [text for text in texts if redact(text) != text]
        print(f"  changed  {name:16} {len(changed)} of {len(texts)}", *changed * show, sep="\n      ")
    corpora = {
        "pii": [record["text"] for record in pii_records(data)],
        "tickets": ticket_requests(data),
        "ordinary-fresh": ordinary["ordinary-fresh"],
    }
    for name, texts in corpora.items():
        print(f"  speed    {name:16} {megabytes_per_second(redact, texts):.2f} MB/s")


if __name__ == "__main__":
    report(agentcore, Path(sys.argv[1]), "--show" in sys.argv)
    if importlib.util.find_spec("presidio_analyzer"):
        report(load_presidio(), Path(sys.argv[1]), False)
