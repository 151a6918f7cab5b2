"""Guessing the model's next tokens, from the caption that it is refining and from what it has written so far."""

from collections import defaultdict

NGRAM = 2  # tokens by which positions are indexed
MAX_MATCH = 64  # the longest match that is measured


class Drafter:
    """Prompt-lookup decoding: finds where the output's last tokens occur earlier, and proposes what followed."""

    def __init__(self, reference: list[int], long_drafts: bool) -> None:
        """`long_drafts` is for a GPU, where a wrong guess costs next to nothing."""
        self.tokens: list[int] = []
        self.positions: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        self.long_drafts, self.cursor = long_drafts, 0
        self.extend([*reference, -1])
        self.start = len(self.tokens)  # of the output

    def extend(self, tokens: list[int]) -> None:
        for token in tokens:
            self.positions[tuple(self.tokens[-NGRAM:])].append(len(self.tokens))
            self.tokens.append(token)

    def _matched(self, position: int) -> int:
        limit = min(position, MAX_MATCH)
        return next((n for n in range(limit) if self.tokens[position - 1 - n] != self.tokens[-1 - n]), limit)

    def draft(self, output: list[int]) -> list[int]:
        self.extend(output[len(self.tokens) - self.start :])
        positions = self.positions.get(tuple(self.tokens[-NGRAM:]), [])[:200] if output else [0]

        def score(position: int) -> tuple[int, int]:
            """A copy goes on about where it left off, so a short match there beats a longer one elsewhere."""
            ahead = position - self.cursor
            return self._matched(position) + 4 * (position < self.start and -2 <= ahead < 100), -abs(ahead)

        if (position := max(positions, key=score, default=None)) is None:
            return []
        match_length, copying = score(position)[0], position < self.start
        if copying and match_length >= 7:
            self.cursor = position
        # On a CPU, 4, 8, 16 and 32 tokens cost about 2.5, 3, 4 and 6 times as much as one.
        if self.long_drafts:
            length = 31 if copying else 7
        elif copying:
            length = 0 if match_length < 5 else 7 if match_length < 10 else 15 if match_length < 30 else 31
        else:
            length = 0 if match_length < 8 else 7
        guess = self.tokens[position : position + length]
        return guess[: guess.index(-1)] if -1 in guess else guess
