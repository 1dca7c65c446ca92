"""`neoresponse serve`."""

import pkgutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from core.cli.options import DataDirectoryOption


def serve_dashboard(
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="0 picks a free port.")] = 8501,
    data_directory: DataDirectoryOption = None,
    slide_directory: Annotated[
        Path | None,
        typer.Option("--slide-dir", exists=True, file_okay=False, help="Directory of slides to open in place."),
    ] = None,
    address: Annotated[str, typer.Option("--address", help="Any but loopback needs --sign-in.")] = "127.0.0.1",
    sign_in_path: Annotated[
        Path | None,
        typer.Option("--sign-in", exists=True, dir_okay=False, help="TOML file: OpenID Connect provider and users."),
    ] = None,
    open_browser: Annotated[
        bool, typer.Option("--browser/--no-browser", help="Open a browser when run from a terminal.")
    ] = True,
) -> None:
    """Start the dashboard."""
    # Resolved by name, because `core` does not depend on the dashboard.
    pkgutil.resolve_name("dashboard.server.startup:run_server")(
        address=address,
        port=port,
        data_directory=data_directory,
        slide_directory=slide_directory,
        sign_in_path=sign_in_path,
        open_browser=open_browser and not sign_in_path and sys.stderr.isatty(),
    )
