import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(SHELLS)))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    wsod completion bash >> ~/.bashrc
    wsod completion fish > ~/.config/fish/completions/wsod.fish
    """
    click.echo(SHELLS[shell](ctx.find_root().command, {}, "wsod", "_WSOD_COMPLETE").source())
