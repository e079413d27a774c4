import json

import click

from agentcore.cli.common import json_option


@click.command()
@json_option
def schema(as_json: bool) -> None:
    """Print the JSON Schema of the workflow format, for editors."""
    from agentcore.spec.document import workflow_schema

    click.echo(json.dumps(workflow_schema(), indent=None if as_json else 2))
