"""Bundles on disk: a manifest and the files that it vouches for."""
