"""The words in which two texts differ."""

from collections import Counter
from difflib import SequenceMatcher
from typing import NamedTuple

MAX_MATCHES = 2000  # pairs of equal words, each of which takes time to compare


class WordRun(NamedTuple):
    """Consecutive words of both texts. They are the same in a run that didn't change."""

    before: str
    after: str


def word_diff(before: str, after: str) -> list[WordRun]:
    """Spacing doesn't count. Texts that would take long to compare are one run."""
    old, new = before.split(), after.split()
    counts = Counter(old)
    if sum(counts[word] for word in new) > MAX_MATCHES:
        return [WordRun(" ".join(old), " ".join(new))]
    runs = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        runs.append(WordRun(" ".join(old[old_start:old_end]), " ".join(new[new_start:new_end])))
    return runs
