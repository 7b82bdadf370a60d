"""Conversion of a TOML document to typed sections, with errors that name the key."""

import re
from collections.abc import Collection, Mapping

import msgspec
from msgspec import inspect

from ppdm_net.config.document import Document
from ppdm_net.config.schema import (
    EvaluationConfig,
    Layout,
    Partition,
    PartyConfig,
    PrivacyConfig,
    RoleConfig,
    Section,
    Session,
)
from ppdm_net.errors import InputError, format_suggestion

_TOP_LEVEL = ""
_TYPE_DESCRIPTIONS = frozendict(
    int="an integer",
    float="a number",
    str="text in quotes",
    array='a list, as in ["a", "b"]',
    bool="true or false",
    object="a [table]",
)


def convert_session(document: Document, option_keys: Collection[str]) -> Session:
    """Check the keys and types of `document`. The values under `[options]` are left to their task or protocol."""
    if document.get("format", 1) != 1:
        raise InputError(f"this release reads `format = 1`, not {document['format']!r}. Upgrade ppdm-net.")
    keys_by_section = {
        _TOP_LEVEL: Session.__struct_encode_fields__,
        "options": option_keys,
        "evaluation": EvaluationConfig.__struct_encode_fields__,
        "privacy": PrivacyConfig.__struct_encode_fields__,
        "server": RoleConfig.__struct_encode_fields__,
        "party": PartyConfig.__struct_encode_fields__,
    }
    for section_name in keys_by_section:
        content = document.get(section_name) if section_name else document
        for table in content if isinstance(content, list) else [content]:
            if isinstance(table, dict):
                _check_known_keys(table, section_name, keys_by_section)
    for key, choices in (("partition", Partition), ("layout", Layout)):
        if key in document:
            check_choice(key, document[key], list(choices))
    return convert_section(document, Session)


def convert_section[S: Section](table: Mapping[str, object], section_type: type[S], key_prefix: str = "") -> S:
    type_info = inspect.type_info(section_type)
    assert isinstance(type_info, inspect.StructType)
    for field in type_info.fields:
        if isinstance(field.type, inspect.LiteralType) and field.name in table:
            check_choice(key_prefix + field.name, table[field.name], field.type.values)
    try:
        return msgspec.convert(table, section_type)
    except msgspec.ValidationError as error:
        raise InputError(_format_validation_error(str(error), key_prefix)) from None


def check_choice(key: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        names = [str(choice) for choice in choices]
        suggestion = format_suggestion(str(value), names)
        raise InputError(f'`{key}` is "{value}", but must be one of: {", ".join(names)}.{suggestion}')


def _check_known_keys(
    table: Mapping[str, object], section_name: str, keys_by_section: Mapping[str, Collection[str]]
) -> None:
    known_keys = keys_by_section[section_name]
    for key in table:
        if key not in known_keys:
            hint = _format_section_hint(key, keys_by_section) or format_suggestion(key, known_keys)
            raise InputError(f"unknown key `{f'{section_name}.' if section_name else ''}{key}`.{hint}")


def _format_section_hint(key: str, keys_by_section: Mapping[str, Collection[str]]) -> str:
    for section_name, keys in keys_by_section.items():
        if key in keys and section_name == _TOP_LEVEL:
            return " It belongs at the top of the file, above every [table]."
        if key in keys:
            return f" It belongs under [{section_name}], as `{section_name}.{key}`."
    return ""


def _describe_types(match: re.Match[str]) -> str:
    return " or ".join(_TYPE_DESCRIPTIONS.get(name, name) for name in match[1].split(" | "))


def _format_validation_error(msgspec_message: str, key_prefix: str) -> str:
    problem, _, path = msgspec_message.partition(" - at `$.")
    path = re.sub(r"\[(\d+)]", lambda match: f" number {int(match[1]) + 1}", path.rstrip("`").replace("[...]", ""))
    missing_key = re.match(r"Object missing required field (`\w+`)", problem)
    if missing_key:
        return f"the key {missing_key[1]} is missing{f' from {path}' if path else ''}."
    unknown_key = re.match(r"Object contains unknown field (`.*`)", problem)
    if unknown_key:
        return f"unknown key {unknown_key[1]}{f' under {path}' if path else ''}."
    if not path:
        return f"{problem}."
    problem = re.sub(r"`([\w |]+?)(?: \| null)?`", _describe_types, problem)
    return f"`{key_prefix}{path}`: {problem[0].lower()}{problem[1:]}."
