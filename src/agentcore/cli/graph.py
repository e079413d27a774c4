from pathlib import Path

import click

from agentcore.cli.common import emit, importing, json_option, say


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--format", "form", type=click.Choice(["mermaid", "dot"]), default="mermaid", show_default=True)
@json_option
def graph(file: Path, form: str, as_json: bool) -> None:
    """Draw a workflow as Mermaid or DOT. Timeouts, events and error edges are dashed."""
    with importing():
        from agentcore.proof.graph import dot, mermaid
        from agentcore.spec.loader import load

    text = (dot if form == "dot" else mermaid)(load(file))
    if as_json:
        emit({"format": form, "text": text})
    else:
        say(text.rstrip())
