"""YAML to a compiled `Workflow`. Start reading at `workflow`, then `loader`."""
