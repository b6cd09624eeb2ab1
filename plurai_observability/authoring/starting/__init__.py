"""`plurai init`: writes a sample bench, or one around an existing LangGraph agent."""
