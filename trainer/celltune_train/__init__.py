"""The workstation side of Celltune: measurements in, bundles out."""
