"""A runtime for LLM agents in which the model contributes and the machine decides.

Every name loads on first use, so importing the package costs nothing and needs no provider's SDK or key.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcore.control.api import Runtime as Runtime
    from agentcore.core.outcomes import ToolUse as ToolUse
    from agentcore.core.outcomes import Usage as Usage
    from agentcore.core.run import Status as Status
    from agentcore.errors import AgentcoreError as AgentcoreError
    from agentcore.errors import InputError as InputError
    from agentcore.errors import NotFoundError as NotFoundError
    from agentcore.errors import RefusedError as RefusedError
    from agentcore.errors import SetupError as SetupError
    from agentcore.errors import StoreError as StoreError
    from agentcore.errors import ToolError as ToolError
    from agentcore.models.client import LLMClient as LLMClient
    from agentcore.models.client import LLMRequest as LLMRequest
    from agentcore.models.client import LLMResponse as LLMResponse
    from agentcore.models.client import ModelUnavailableError as ModelUnavailableError
    from agentcore.models.client import RequestRejectedError as RequestRejectedError
    from agentcore.models.fake import FakeLLMClient as FakeLLMClient
    from agentcore.models.providers import HAIKU as HAIKU
    from agentcore.models.providers import OPUS as OPUS
    from agentcore.models.providers import SONNET as SONNET
    from agentcore.models.providers import AnthropicLLMClient as AnthropicLLMClient
    from agentcore.runtime.blocking import run as run
    from agentcore.runtime.temporal import Temporal as Temporal
    from agentcore.runtime.views import Request as Request
    from agentcore.runtime.views import Run as Run
    from agentcore.spec.diagnostics import WorkflowError as WorkflowError
    from agentcore.spec.loader import load as load
    from agentcore.spec.loader import loads as loads
    from agentcore.spec.redaction import register_redactor as register_redactor
    from agentcore.spec.workflow import Workflow as Workflow
    from agentcore.support import Category as Category
    from agentcore.support import Decision as Decision
    from agentcore.support import Priority as Priority
    from agentcore.support import State as State
    from agentcore.support import Ticket as Ticket
    from agentcore.support import triage as triage
    from agentcore.tools.call import ToolCall as ToolCall
    from agentcore.tools.python import Tool as Tool

_NAMES = {
    "control.api": ("Runtime",),
    "core.outcomes": ("ToolUse", "Usage"),
    "core.run": ("Status",),
    "errors": (
        "AgentcoreError",
        "InputError",
        "NotFoundError",
        "RefusedError",
        "SetupError",
        "StoreError",
        "ToolError",
    ),
    "models.client": ("LLMClient", "LLMRequest", "LLMResponse", "ModelUnavailableError", "RequestRejectedError"),
    "models.fake": ("FakeLLMClient",),
    "models.providers": ("AnthropicLLMClient", "HAIKU", "OPUS", "SONNET"),
    "runtime.blocking": ("run",),
    "runtime.temporal": ("Temporal",),
    "runtime.views": ("Request", "Run"),
    "spec.diagnostics": ("WorkflowError",),
    "spec.loader": ("load", "loads"),
    "spec.redaction": ("register_redactor",),
    "spec.workflow": ("Workflow",),
    "support": ("Category", "Decision", "Priority", "State", "Ticket", "triage"),
    "tools.call": ("ToolCall",),
    "tools.python": ("Tool",),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
# Type checkers read the imports above. They cannot compute `__all__`, and `__getattr__` would hide a misspelt name.
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __dir__() -> list[str]:
        return __all__

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'agentcore' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"agentcore.{_HOMES[name]}"), name)
        return value
