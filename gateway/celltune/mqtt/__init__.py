"""The agent's side of the broker: topics, messages and delivery."""
