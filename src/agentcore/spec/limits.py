"""Every stated limit on a workflow and its values. Each is far above real use, and is refused quickly."""

MAX_FILE_BYTES = 2_000_000  # one YAML file
MAX_YAML_DEPTH = 64
MAX_YAML_ALIASES = 10_000
MAX_YAML_NODES = 500_000  # with aliases expanded
MAX_YAML_TEXT_CHARS = 8_000_000  # with aliases expanded

MAX_STATES = 2_000
MAX_SHARED_EVENT_EDGES = 50  # the workflow's `on`, which every state gets a copy of
MAX_CHILD_DEPTH = 8
MAX_WORKFLOW_FILES = 100  # a workflow and all its children
MAX_NAME_CHARS = 100
MAX_FIELD_DEPTH = 16  # of `of` and `fields`
MAX_EXPRESSION_CHARS = 20_000
MAX_EXPRESSION_DEPTH = 32  # fixed by the CEL library
MAX_EXPRESSION_TREE_DEPTH = 100  # with macros expanded
MAX_DURATION_MS = 100 * 365 * 86_400_000
MAX_DIAGNOSTICS = 200  # shown for one file

MAX_INPUT_BYTES = 4_000_000
MAX_VALUE_BYTES = 4_000_000  # one contribution
MAX_DEPTH = 64  # of a JSON value
