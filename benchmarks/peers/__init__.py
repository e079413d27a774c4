"""agentcore beside Burr, LangGraph and DBOS, on the same workloads."""
