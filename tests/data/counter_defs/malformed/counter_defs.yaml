{{ not YAML
