"""Makes scenarios from traces: records become spans, spans turns, and turns a scenario."""
