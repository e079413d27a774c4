"""Small workflows for tests, written as the keys that differ from a minimal one."""

import json

import jsonschema
import pytest

from agentcore.spec.diagnostics import WorkflowError
from agentcore.spec.document import workflow_schema
from agentcore.spec.loader import loads
from agentcore.spec.yamltext import parse_yaml

SCHEMA = jsonschema.Draft202012Validator(workflow_schema())
CONTEXT = {
    "level": {"type": "enum", "values": ["critical", "minor"]},
    "note": "string",
    "count": "int",
    "amount": "number",
    "log": {"type": "list", "of": "string"},
}


def text(state="", top=""):
    """`state` holds keys of the state `start`, and `top` keys of the workflow, both in YAML's flow style."""
    start = {"transitions": [{"toState": "done"}], **parse_yaml(f"{{{state}}}", "state").value}
    states = {"start": start, "done": {"terminal": True}, "escalate": {"terminal": True}}
    keys = {"name": "test", "initialState": "start", "context": CONTEXT, "states": states}
    return json.dumps({"fsm": {**keys, **parse_yaml(f"{{{top}}}", "top").value}}, indent=1)


def build(state="", top="", folder="."):
    """Whatever loads must fit the editors' schema too."""
    source = text(state, top)
    workflow = loads(source, folder)
    SCHEMA.validate(json.loads(source))
    return workflow


def problems(source, folder="."):
    with pytest.raises(WorkflowError) as caught:
        loads(source, folder)
    return [str(diagnostic) for diagnostic in caught.value.diagnostics]
