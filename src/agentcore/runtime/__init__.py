"""Running workflows: the driver, the worker and the `Runtime` API."""
