"""The `ppdm` command. Commands parse, call and print. Their imports are lazy, so that `--help` is fast."""

from typing import override

import click

from ppdm_net import __version__
from ppdm_net.cli import analysts, deployment, experiments, history, models, nodes, roles, sessions
from ppdm_net.cli.output import print_line
from ppdm_net.errors import InputError, PpdmError


class _CommandGroup(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    @override
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except PpdmError as error:
            failure = error
        except BrokenPipeError:
            raise  # click exits without a message.
        except OSError as error:
            failure = InputError(f"{error.filename or 'The system'}: {error.strerror}.")
        print_line(f"Error: {failure}", to_stderr=True)
        raise click.exceptions.Exit(failure.exit_status)


@click.group(
    cls=_CommandGroup,
    commands=[
        *module.COMMANDS for module in (sessions, models, deployment, roles, nodes, analysts, history, experiments)
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="ppdm-net")
def main() -> None:
    """Train one model on tables that may not be pooled. Start with `ppdm demo`."""
