"""The arguments and options that several commands share."""

import signal
from collections.abc import Callable
from pathlib import Path

import click

lazy from ppdm_net.config.document import parse_setting
lazy from ppdm_net.config.schema import Session
lazy from ppdm_net.runtime.plan import load_session

PATH = click.Path(path_type=Path)

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _split_names(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


def _parse_table(context: click.Context, parameter: click.Parameter, text: str | None) -> object:
    return parse_setting(f"{parameter.name}={text}")[1] if text else {}


def combine_decorators(*decorators: Decorator) -> Decorator:
    def apply_decorators(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def create_output_option(help_text: str, *, required: bool = False) -> Decorator:
    return click.option("--out", "output_path", type=PATH, required=required, help=help_text)


settings_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Set one session key, as in options.bins=0."
)
session_arguments = combine_decorators(click.argument("session_path", metavar="SESSION", type=PATH), settings_option)
file_format_options = combine_decorators(
    click.option("--encoding", help="The file's encoding, if it is not UTF-8."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal separator, where that is ambiguous."),
    click.option("--date-format", help="As in %d/%m/%Y, where the dates are ambiguous."),
    click.option("--sheet", help="The sheet of a workbook that has several."),
    click.option("--table", help="The table or view, if DATA is a database URL."),
    click.option("--names", callback=_split_names, metavar="A,B,…", help="The columns of a file without a header."),
    click.option("--rename", callback=_parse_table, metavar="TABLE", help="""As in '{ Alter = "age" }'."""),
    click.option("--recode", callback=_parse_table, metavar="TABLE", help="""As in '{ sex = { M = "Male" } }'."""),
)
dry_run_option = click.option(
    "--dry-run", "is_dry_run", is_flag=True, help="Compare the sites' schemas, list each site's problems, and stop."
)
network_options = combine_decorators(
    click.option("--broker", metavar="embedded|mosquitto|URL", help="[default: the session's, else embedded]"),
    click.option(
        "--link", "links", multiple=True, metavar="[ROLE=]LINK", help="Emulate 100mbit,2ms, lan, wan or mobile."
    ),
)


consent_options = combine_decorators(
    click.option(
        "--allow",
        "allowed_settings",
        multiple=True,
        metavar="SETTING",
        help="Consent to one setting that discloses more than the defaults.",
    ),
    click.option("--public-data", is_flag=True, help="Consent to all such settings."),
)


def parse_settings(settings: tuple[str, ...]) -> dict[str, object]:
    return dict(map(parse_setting, settings))


def load_session_argument(session_path: Path, settings: tuple[str, ...]) -> Session:
    return load_session(session_path, parse_settings(settings))


def install_termination_handlers() -> None:
    """Clean up after `kill` or a closed terminal as after Ctrl-C."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
