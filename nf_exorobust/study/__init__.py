"""The paper's study: its models, the named runs, and its tables and claims."""
