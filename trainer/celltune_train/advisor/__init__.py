"""Training the learned advisors that ship."""
