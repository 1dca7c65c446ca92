"""A decorator that adds one group of options to several commands."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any

Command = Callable[..., None]


def share_options(keyword: str, build_value: Callable[..., object]) -> Callable[[Command], Command]:
    """Replace a command's parameter `keyword` with the parameters of `build_value`, and pass it the built value."""
    # FORWARDREF, because the return type of `build_value` may be imported only under TYPE_CHECKING.
    shared_parameters = inspect.signature(build_value, annotation_format=Format.FORWARDREF).parameters

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            value = build_value(**{name: arguments.pop(name) for name in shared_parameters})
            command(**arguments, **{keyword: value})

        signature = inspect.signature(command, annotation_format=Format.FORWARDREF)
        own_parameters = [parameter for parameter in signature.parameters.values() if parameter.name != keyword]
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in (*own_parameters, *shared_parameters.values())
        ]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate_command
