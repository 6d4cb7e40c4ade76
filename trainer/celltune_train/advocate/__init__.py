"""The Configuration Advocate paper (Nassef et al., 2021), run as published on its own tables."""
