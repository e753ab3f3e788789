"""`kit serve`"""

import os
from functools import partial
from typing import Annotated, Literal

import typer

from kit.cli.jobs import Ray
from kit.errors import UsageError

SECRET = "KIT_GITHUB_CLIENT_SECRET"
GitHubUrl = Annotated[str, typer.Option(help="Change this for GitHub Enterprise.")]


def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on. 0 picks a free one.")
    ] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    public_url: Annotated[
        str | None, typer.Option(help="The URL that visitors use, if there is a proxy.")
    ] = None,
    open_registration: Annotated[
        bool, typer.Option("--open-registration", help="Let anyone make an account.")
    ] = False,
    github_client_id: Annotated[
        str | None, typer.Option(help=f"Let anyone sign in with GitHub. Needs {SECRET} set.")
    ] = None,
    ray: Ray = None,
    device: Annotated[
        Literal["auto", "cpu"], typer.Option(help="With cpu, runs get no GPU.")
    ] = "auto",
    metrics_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve Prometheus metrics on this port.")
    ] = None,
    metrics_host: Annotated[
        str, typer.Option(help="The address for the metrics, which need no key.")
    ] = "127.0.0.1",
    github_url: GitHubUrl = "https://github.com",
    github_api_url: GitHubUrl = "https://api.github.com",
) -> None:
    """Run a contest: the web pages, the API, and grading. For PostgreSQL, set KIT_DATABASE_URL."""
    from kit_server.serve import serve
    from kit_server.web.site import GitHub, Options

    github = None
    if github_client_id:
        if not (secret := os.environ.pop(SECRET, "")):
            raise UsageError(f"GitHub sign-in needs the OAuth app's secret in {SECRET}")
        github = GitHub(
            client_id=github_client_id,
            client_secret=secret,
            url=github_url.rstrip("/"),
            api_url=github_api_url.rstrip("/"),
        )
    if public_url and not public_url.startswith(("https://", "http://")):
        raise UsageError("--public-url must begin with https:// or http://")
    public_url = public_url and public_url.rstrip("/")
    options = Options(open_registration=open_registration, github=github, public_url=public_url)
    say = partial(print, flush=True)
    metrics = None if metrics_port is None else (metrics_host, metrics_port)
    serve(host, port, options, say, ray=ray, cpu=device == "cpu", metrics=metrics)
