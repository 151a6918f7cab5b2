"""Guessing the model's next tokens, from the caption that it is refining and from what it has written so far."""

from collections import defaultdict

KEY = 2  # tokens by which places are indexed
FAR = 64  # the longest match that is measured


class Drafter:
    """Finds the place whose past best matches the output's end, and proposes what followed there."""

    def __init__(self, reference: list[int], generous: bool) -> None:
        """With `generous`, wrong guesses cost next to nothing, as on a GPU."""
        self.tokens: list[int] = []
        self.places: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        self.generous, self.cursor = generous, 0
        self.extend([*reference, -1])
        self.start = len(self.tokens)  # of the output

    def extend(self, tokens: list[int]) -> None:
        for token in tokens:
            self.places[tuple(self.tokens[-KEY:])].append(len(self.tokens))
            self.tokens.append(token)

    def _matched(self, place: int) -> int:
        most = min(place, FAR)
        return next((n for n in range(most) if self.tokens[place - 1 - n] != self.tokens[-1 - n]), most)

    def draft(self, output: list[int]) -> list[int]:
        self.extend(output[len(self.tokens) - self.start :])
        places = self.places.get(tuple(self.tokens[-KEY:]), [])[:200] if output else [0]

        def merit(place: int) -> tuple[int, int]:
            """A copy goes on about where it left off, so a short match there beats a longer one elsewhere."""
            ahead = place - self.cursor
            return self._matched(place) + 4 * (place < self.start and -2 <= ahead < 100), -abs(ahead)

        if (place := max(places, key=merit, default=None)) is None:
            return []
        trust, copying = merit(place)[0], place < self.start
        if copying and trust >= 7:
            self.cursor = place
        # On a CPU, 4, 8, 16 and 32 tokens cost about 2.5, 3, 4 and 6 times as much as one.
        if self.generous:
            length = 31 if copying else 7
        elif copying:
            length = 0 if trust < 5 else 7 if trust < 10 else 15 if trust < 30 else 31
        else:
            length = 0 if trust < 8 else 7
        guess = self.tokens[place : place + length]
        return guess[: guess.index(-1)] if -1 in guess else guess
