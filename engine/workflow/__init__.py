"""The workflow language: its model, templates, types, YAML and checks."""
