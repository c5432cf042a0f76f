"""Writes docs/command-reference.md from the commands' own help: `make reference`."""

from pathlib import Path

from typer.main import get_command

from qmal.cli.app import app
from qmal.cli.data_options import GROUP

PAGE = Path(__file__).parents[2] / "docs" / "command-reference.md"
OPENING = """\
# Command reference

What `qmal COMMAND --help` prints, written by `make reference`. See also [what all commands share](commands.md).
"""


def commands(group, prefix="qmal"):
    for name, command in group.commands.items():
        name = f"{prefix} {name}"
        yield from commands(command, name) if hasattr(command, "commands") else [(name, command)]


def table(heading, rows):
    lines = [f"`{spelling}` | {meaning}".replace("|DATA", r"\|DATA") for spelling, meaning in rows]
    return "".join([f"| {heading.lower()} | |\n|---|---|\n", *(f"| {line} |\n" for line in lines)])


def reference():
    parts, shared = [OPENING], {}
    for name, command in commands(get_command(app)):
        groups = command.groups
        usage = " ".join([name, *command.collect_usage_pieces(None)])
        parts += [f"## {name}\n", f"`{usage}`\n", command.description + "\n"]
        parts += [table(heading, rows) for heading, rows in groups.items() if heading != GROUP]
        if own := dict(groups.get(GROUP, [])):
            shared |= own
            lacking = ", ".join(f"`{spelling.split()[0]}`" for spelling in shared if spelling not in own)
            parts.append(f"It takes the [{GROUP}](#data-options){f', except {lacking}' if lacking else ''}.\n")
        parts.append("\n".join(["```console", *command.examples, "```\n"]))
    parts += [f"## {GROUP}\n", "[Data](data.md) gives the rules behind them.\n", table("options", shared.items())]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
