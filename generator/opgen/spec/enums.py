"""Checks an enum's spec, and writes the Python of its kind."""

from __future__ import annotations

import re

from opgen.spec import schema
from opgen.spec.constraints import string_tuple
from opgen.spec.source import Text, among

MOST_CASES = 1024


def checked_case(case: Text) -> Text:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", case):
        raise case.fault(f"'{case}' is not a name", "a case is letters, digits and underscores, with no digit first")
    return case


def numbered_cases(name: Text, enum: schema.Enum) -> dict[str, int]:
    written = enum.cases
    if not isinstance(written, list | dict) or not 0 < len(written) <= MOST_CASES:
        raise name.fault(f"the cases of '{name}' are a list or a mapping, of 1 to {MOST_CASES} keywords")
    cases: dict[str, int] = {}
    for i, case in enumerate(written):
        if not isinstance(case, Text):
            raise name.fault(f"each case of '{name}' is a keyword", 'quote "null" and "~"')
        number = 1 << i if enum.bits else i
        if isinstance(written, dict):
            if not (isinstance(text := written[case], Text) and re.fullmatch(r"0x[0-9a-fA-F]{1,16}|\d{1,19}", text)):
                raise case.fault(f"'{case}' needs a number that is not negative")
            number = int(text, 16 if "x" in text else 10)
        if checked_case(case) in cases or number in cases.values():
            raise case.fault("an enum's cases, and their numbers, must differ")
        if enum.bits and (case == "none" or number.bit_count() != 1):
            raise case.fault(
                "each case of a bit enum is one bit, and `none` is the empty set", "`groups` names several"
            )
        if number >> int(enum.storage[1:]) - 1:
            raise case.fault(f"the number of '{case}' does not fit a signed {enum.storage}", "give a wider `storage`")
        cases[case] = number
    return cases


def enum_kind(name: Text, enum: schema.Enum, cases: dict[str, int]) -> str:
    entries = ", ".join(f'"{case}": {number}' for case, number in cases.items())
    arguments = [f"{{{entries}}}"] + [f'"{enum.storage}"'] * (enum.storage != "i32")
    if (enum.groups or enum.separator) and not enum.bits:
        raise name.fault("only a bit enum has `groups` or a `separator`")
    groups = []
    for group, members in enum.groups.items():
        if checked_case(group) in (*cases, "none") or not members:
            raise group.fault("a group needs cases, and a name of its own")
        groups.append(f'"{group}": {string_tuple(among(members, cases, "case"))}')
    arguments += [f"groups={{{', '.join(groups)}}}"] * bool(groups)
    if enum.bits and (enum.separator or enum.attribute):
        arguments.append(f'separator="{enum.separator or "|"}"')
    return f"enums.{'BitEnum' if enum.bits else 'Enum'}({', '.join(arguments)})"
