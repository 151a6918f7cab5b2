"""JSON as chat assistants, Python and word processors write it. Nothing is guessed: what is cut off is an error."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput

# A curly string may hold curly quotes, so it ends only at one that the punctuation of JSON follows.
GRAMMAR = r"""
    ?start: object | array | string | constant
    object: "{" (pair ("," pair)* ","?)? "}"
    array: "[" (start ("," start)* ","?)? "]"
    pair: (string | name) ":" start
    string: STRING | CURLY
    name: /[A-Za-z_]\w*/
    constant: /-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|true|false|null|NaN|True|False|None|nan/

    STRING: /"([^"\\]|\\.)*"/s | /'([^'\\]|\\.)*'/s
    CURLY: /[“”„]([^\\]|\\.)*?[“”"]/s CLOSES | /[‘’]([^\\]|\\.)*?[‘’']/s CLOSES
    CLOSES: /(?=\s*([:}\]#]|\/[\/*]|,\s*([“”„"‘’'{}\[\]#]|\/[\/*])))/
    %ignore /[\s\u200b\ufeff]+|(\/\/|#)[^\r\n]*|\/\*.*?\*\//s
"""
PYTHON_CONSTANTS = {"True": "true", "False": "false", "None": "null", "nan": "NaN"}
Pairs = list[tuple[str, Any]]


def _json_escape(match: re.Match[str]) -> str:
    """For a bare double quote, and for the escapes that Python has and JSON lacks."""
    if match["code"]:
        return json.dumps(chr(int(match["code"][1:], 16)))[1:-1]
    return {'"': '\\"', "\\'": "'"}.get(match[0], match[0])


class _Values(Transformer[Token, Any]):
    def __init__(self, make_object: Callable[[Pairs], Any]) -> None:
        self.object, self.array, self.pair = make_object, list, tuple

    def name(self, tokens: list[Token]) -> str:
        return str(tokens[0])

    def constant(self, tokens: list[Token]) -> Any:
        return json.loads(PYTHON_CONSTANTS.get(tokens[0], tokens[0]))

    def string(self, tokens: list[Token]) -> str:
        escapes = r'\\(?P<code>x[0-9a-fA-F]{2}|U00[01][0-9a-fA-F]{5})|\\.|"'
        try:
            return json.loads('"' + re.sub(escapes, _json_escape, tokens[0][1:-1]) + '"', strict=False)
        except json.JSONDecodeError as error:
            raise json.JSONDecodeError(error.msg, "", (tokens[0].start_pos or 0) + error.pos) from None


@cache
def _parser(make_object: Callable[[Pairs], Any]) -> Lark:
    return Lark(GRAMMAR, parser="lalr", transformer=_Values(make_object))


def parse_prefix(text: str, make_object: Callable[[Pairs], Any]) -> tuple[Any, int]:
    """The value at the start of `text`, and where what follows it begins. Errors are those of the json module."""
    try:
        return _parser(make_object).parse(text), len(text)
    except UnexpectedInput as error:
        at_the_end = getattr(getattr(error, "token", None), "type", None) == "$END"
        position = len(text) if at_the_end else error.pos_in_stream or 0
    try:
        return _parser(make_object).parse(text[:position]), position
    except UnexpectedInput:
        cut_off = at_the_end or re.fullmatch(r"""["“][^"”]*|'[^']*""", text[position:])
        reason = "It is cut off, or a bracket or quote is not closed" if cut_off else "Check the commas and quotes"
        raise json.JSONDecodeError(reason, text, position) from None
