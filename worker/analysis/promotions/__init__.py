"""The response to discounts."""
