"""The HTML page written beside a bundle."""
