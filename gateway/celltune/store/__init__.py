"""Durable storage for messages that wait."""
