"""Bringing a model to an end when it loops or runs long. A grammar alone would let it write one string for ever."""

import json

from ...caption.limits import leaves
from ..request import Request

QUOTE, BACKSLASH = b'"\\'
# Bytes of one string, past which it ends with its sentence. Bria's models know how long each field should be.
FIELD_LIMITS = {
    "short_description": 700,
    "description": 400,
    "background_setting": 400,
    "context": 300,
    "edit_instruction": 500,
}
DEFAULT_LIMIT, BRIA_LIMIT = 200, 900
OVERRUN = 300  # bytes more, past which it ends at once
LATE_LIMIT = 40  # bytes of one string once the budget is spent
TOKEN_BUDGET = 2300  # tokens; what must follow is then written briefly
LOOP_BYTES = 28  # a run of this many bytes that occurs three times in one string is a loop


class LengthLimiter:
    """Follows the JSON text byte by byte, and says when a string, list or object must be closed."""

    def __init__(self, request: Request, given_tokens: int, uses_tags: bool) -> None:
        given = [(str(path[-1]), json.dumps(value)) for path, value in leaves(request.caption)]
        self.given = b"\n".join(str(value).encode(errors="replace") for _, value in leaves(request.caption))
        self.limits, self.default_limit = ({}, BRIA_LIMIT) if uses_tags else (dict(FIELD_LIMITS), DEFAULT_LIMIT)
        for key, text in given:  # a Refine may copy anything, and add to it
            self.limits[key] = max(self.limits.get(key, self.default_limit), len(text) + 150)
        self.tokens_left = max(TOKEN_BUDGET, given_tokens + 300)
        self.string: bytearray | None = None
        self.escaped, self.in_key, self.key = False, True, ""  # `key` is the last whole one

    def add(self, token: bytes) -> None:
        self.tokens_left -= 1 + 2 * sum(byte >= 0xC0 for byte in token)  # on the wire, é is \u00e9
        for byte in token:
            if self.string is None:
                self.string = bytearray() if byte == QUOTE else None
                self.in_key = byte in b"{," or (self.in_key and byte != ord(":"))
            elif byte == QUOTE and not self.escaped:
                self.key = self.string.decode(errors="replace") if self.in_key else self.key
                self.string = None
            else:
                self.string.append(byte)
                self.escaped = byte == BACKSLASH and not self.escaped

    def closers(self) -> bytes:
        """In order of preference; empty while the model may go on."""
        if self.string is None:
            return b"}]" if self.tokens_left <= 0 else b""
        over, tail = len(self.string) - self.limits.get(self.key, self.default_limit), bytes(self.string[-LOOP_BYTES:])
        looping = len(tail) == LOOP_BYTES and self.string.count(tail) > max(self.given.count(tail), 2)
        too_long = over > (0 if tail.endswith(b".") else OVERRUN)
        late = self.tokens_left <= 0 and len(self.string) >= LATE_LIMIT
        return b'"' if (looping or too_long or late) and not self.escaped else b""
