"""Lets the completion options name a shell. Typer alone ignores the name, and goes by the parent process."""

from typing import Any

from typer.completion import install_callback, show_callback
from typer.core import TyperGroup

from inspector.errors import InputError

ACTIONS = {"--show-completion": show_callback, "--install-completion": install_callback}
SHELLS = ("bash", "zsh", "fish")


class WithShell(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            self._complete_named_shell(ctx, args)
            return super().parse_args(ctx, args)
        except OSError as error:  # only --install-completion touches a file here
            raise InputError(f"cannot install the completion: {error}") from None

    def _complete_named_shell(self, ctx: Any, args: list[str]) -> None:
        if len(args) == 2 and args[0] in ACTIONS and not args[1].startswith("-") and not ctx.resilient_parsing:
            option, shell = args
            if shell not in SHELLS:
                raise InputError(f"{option}: there is none for {shell!r}; choose from {', '.join(SHELLS)}")
            parameter = next(parameter for parameter in self.params if option in parameter.opts)
            ACTIONS[option](ctx, parameter, shell)
