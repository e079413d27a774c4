"""Signing in, and what the console's forms do. Each ends in a redirect, so that reloading a page repeats nothing."""

import hmac
import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from agentcore.errors import InputError, RefusedError
from agentcore.server import limits, shapes
from agentcore.server.console import forms
from agentcore.server.console.rendering import render
from agentcore.server.desk import Answerer, InboxUser, Operator, TheDesk
from agentcore.server.gate import SIGN_IN, address, cookie_name

router = APIRouter()

# No second slash and no backslash, with which a browser would leave for another site.
_LOCAL_ADDRESS = re.compile(r"/(?!/)[\w/%?=&+.~*-]{0,2000}", re.ASCII)


async def _checked_form(request: Request) -> forms.Form:
    form, holder = forms.parse_form(await request.body()), request.state.holder
    if holder.session and not hmac.compare_digest(form.get("key", "").encode(), holder.form_key.encode()):
        raise HTTPException(403, "This form belongs to another session. Reload the page, and try again.")
    return form


Submitted = Annotated[forms.Form, Depends(_checked_form)]


def _local(wanted: str) -> str:
    return wanted if _LOCAL_ADDRESS.fullmatch(wanted) else "/"


def _back(form: forms.Form, done: str) -> Response:
    page = _local(form.get("next", ""))
    return RedirectResponse(f"{page}{'&' if '?' in page else '?'}done={done}", 303)


def _why(form: forms.Form) -> str:
    why: str = form.get("why", "")
    if "\0" in why:
        raise InputError("The reason holds a NUL character. Remove it.")
    return why


@router.get(SIGN_IN)
async def sign_in_page(request: Request, next: str = "/") -> Response:
    return render(request, "sign_in", next=_local(next), problem="")


@router.post(SIGN_IN)
async def sign_in(request: Request, desk: TheDesk) -> Response:
    form = forms.parse_form(await request.body())
    wanted = _local(form.get("next", ""))
    try:
        holder = await desk.access.with_secret(form.get("token", "").strip(), address(request), typed=True)
        holder.require("read", "operator", "caller", "user")
    except HTTPException as error:
        refusal = render(request, "sign_in", error.status_code, next=wanted, problem=error.detail)
        refusal.headers.update(error.headers or {})
        return refusal
    response = RedirectResponse(wanted, 303)
    response.set_cookie(
        cookie_name(request),
        await desk.access.sign_in(holder),
        max_age=limits.SESSION_MS // 1000,
        httponly=True,
        samesite="lax",  # so that a link in a notice opens the run. No GET changes anything
        secure=request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.post("/do/sign-out")
async def sign_out(request: Request, desk: TheDesk, holder: InboxUser, form: Submitted) -> Response:
    await desk.access.sign_out(holder)
    response = RedirectResponse(SIGN_IN, 303)
    response.delete_cookie(cookie_name(request))
    return response


@router.post("/do/runs/{run_id}/answer")
async def answer(run_id: str, desk: TheDesk, holder: Answerer, form: Submitted) -> Response:
    wanted = form.get("request", "")
    asked = [asked for asked in (await desk.run(holder, run_id)).requests if asked.id == wanted]
    values = forms.values(forms.controls(asked[0]), form) if asked else None
    await desk.answer(holder, run_id, shapes.Answer(request=wanted, values=values, why=_why(form)))
    return _back(form, "answered")


@router.post("/do/runs/{run_id}/retry")
async def retry(run_id: str, desk: TheDesk, holder: Operator, form: Submitted) -> Response:
    verdict: dict[str, Any] = {"about": form.get("about")}
    if happened := form.get("happened"):
        if happened not in ("true", "false"):
            raise InputError("`happened` must be true or false.")
        verdict["happened"] = happened == "true"
        for asked in (await desk.runtime.get(run_id)).requests if happened == "true" else ():
            if asked.kind == "effect":
                free = shapes.parse_json(form.get("result", "").strip() or "null", "The result")
                verdict["result"] = forms.values(forms.controls(asked), form) if asked.fields else free
    await desk.runtime.retry(run_id, by=holder.name, why=_why(form), wait=False, **verdict)
    return _back(form, "retried")


@router.post("/do/runs/{run_id}/send")
async def send(run_id: str, desk: TheDesk, holder: Operator, form: Submitted) -> Response:
    for asked in (await desk.runtime.get(run_id)).requests:
        if asked.kind == "event" and asked.id == form.get("request"):
            values, key = forms.values(forms.controls(asked), form), f"console {asked.id}"
            await desk.runtime.send(run_id, asked.source, values, key=key, by=holder.name, why=_why(form), wait=False)
            return _back(form, "sent")
    raise RefusedError(f"Run '{run_id}' is no longer waiting for this event.")


@router.post("/do/runs/{run_id}/cancel")
async def cancel(run_id: str, desk: TheDesk, holder: Operator, form: Submitted) -> Response:
    await desk.runtime.cancel(run_id, by=holder.name, why=_why(form), wait=False)
    return _back(form, "cancelled")


@router.post("/do/runs/{run_id}/acknowledge")
async def acknowledge(run_id: str, desk: TheDesk, holder: Operator, form: Submitted) -> Response:
    await desk.runtime.acknowledge(run_id, by=holder.name, why=_why(form))
    return _back(form, "acknowledged")


@router.post("/do/retry-all")
async def retry_all(desk: TheDesk, holder: Operator, form: Submitted) -> Response:
    filters = {name: form.get(name) for name in ("workflow", "state", "cause")}
    await desk.runtime.retry_all(by=holder.name, why=_why(form), wait=False, **filters)
    return _back(form, "retried-all")


@router.post("/do/releases/{name}/{change}")
async def change_release(
    name: str, change: Literal["promote", "rollback"], seen: int, desk: TheDesk, holder: Operator, form: Submitted
) -> Response:
    act = desk.runtime.promote if change == "promote" else desk.runtime.rollback
    await act(name, by=holder.name, why=_why(form), seen=seen)
    return _back(form, "promoted" if change == "promote" else "rolled-back")
