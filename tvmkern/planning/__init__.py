"""Each family of operations on views: its checks, canonical problem and launches."""
