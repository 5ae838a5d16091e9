"""What the templates accept, and what they refuse."""
