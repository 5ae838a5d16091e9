"""The public contract, checked through the `device` fixture on every device."""
