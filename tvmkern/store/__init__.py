"""What is kept on disk: modules, the cache, bundles and tuning logs."""
