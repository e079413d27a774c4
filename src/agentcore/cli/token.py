import click

from agentcore.cli.common import asynchronous, db_option, emit, json_option, open_runtime, say, warn


@click.group()
def token() -> None:
    """Create, list and revoke the server's tokens."""


@token.command("create")
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    required=True,
    help="read, start[:WORKFLOW], webhook[:WORKFLOW], caller[:WORKFLOW], user:ROLE, agent:NAME, operator or admin."
    " Repeat it for more.",
)
@click.option("--replace", is_flag=True, help="Give an existing name a new token, and end its old one.")
@db_option
@json_option
@asynchronous
async def create_token(name: str, scopes: tuple[str, ...], replace: bool, db: str, as_json: bool) -> None:
    """Make a token and print it, once. Journals record what it does under NAME."""
    from agentcore.runtime.ids import now_ms
    from agentcore.store.tokens import Tokens

    async with open_runtime(db, index_only=True) as runtime:
        secret = await Tokens(runtime.store).create(name, scopes, now_ms(), replace)
    if as_json:
        emit({"name": name, "token": secret})
    else:
        say(secret)
        warn("Keep it now: the store holds only its digest.")


@token.command("list")
@db_option
@json_option
@asynchronous
async def list_tokens(db: str, as_json: bool) -> None:
    """List the tokens' names and scopes."""
    from agentcore.spec.durations import format_time
    from agentcore.store.tokens import Tokens

    async with open_runtime(db, must_exist=True, index_only=True) as runtime:
        tokens = await Tokens(runtime.store).all()
    width = max((len(found.name) for found in tokens), default=0)
    for found in tokens:
        created, revoked = format_time(found.created_at), found.revoked_at and format_time(found.revoked_at)
        if as_json:
            emit({"name": found.name, "scopes": found.scopes, "created_at": created, "revoked_at": revoked})
        else:
            say(
                f"{found.name:{width}}  {created[:10]}  {'revoked' if revoked else 'active '}  {' '.join(found.scopes)}"
            )
    if not tokens:
        warn("There are no tokens yet. `agentcore token create NAME --scope read` makes one.")


@token.command("revoke")
@click.argument("name")
@db_option
@json_option
@asynchronous
async def revoke_token(name: str, db: str, as_json: bool) -> None:
    """End a token at once, with its console sessions and open streams."""
    from agentcore.runtime.ids import now_ms
    from agentcore.store.tokens import Tokens

    async with open_runtime(db, must_exist=True, index_only=True) as runtime:
        await Tokens(runtime.store).revoke(name, now_ms())
    if as_json:
        emit({"name": name, "revoked": True})
    else:
        say(f"Revoked {name}.")
