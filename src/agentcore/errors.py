"""Every error that the package raises on purpose. Each message names the cause, the place and the fix."""


class AgentcoreError(Exception):
    """The base of every error that agentcore raises."""


class InputError(AgentcoreError):
    """A value, an id or a data file is not what was declared."""


class SetupError(AgentcoreError):
    """A model, a tool or a setting that the run needs is missing or wrong."""


class RefusedError(AgentcoreError):
    """The run cannot take this answer, event or order as it stands. Nothing was changed."""


class NotFoundError(AgentcoreError):
    """No run, workflow or release has this name."""


class StoreError(AgentcoreError):
    """The journal cannot be read or written. Whatever it acknowledged earlier is safe."""


class ToolError(AgentcoreError):
    """Raised by a tool to say that its effect did not happen. It fails the state."""
