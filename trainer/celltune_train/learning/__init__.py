"""The paper's two learners, for any world of discrete steps."""
