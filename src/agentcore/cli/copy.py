import click

from agentcore.cli.common import asynchronous, emit, json_option, open_runtime, say


@click.command()
@click.argument("source")
@click.argument("target")
@json_option
@asynchronous
async def copy(source: str, target: str, as_json: bool) -> None:
    """Copy the store SOURCE, waiting runs included, into the empty PostgreSQL store TARGET.

    Stop everything that uses SOURCE first. The copy is all or nothing.
    """
    from agentcore.store.copy import copy_store

    async with open_runtime(source, must_exist=True) as old, open_runtime(target) as new:
        copied = await copy_store(old.store.database, new.store.database)
    if as_json:
        emit(copied)
    else:
        say(f"Copied {copied['runs']:,} runs ({sum(copied.values()):,} rows).")
        say("Use only the new store from now on: a run that goes on in both would have its effects twice.")
