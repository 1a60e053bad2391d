"""The semi-Markov model of visits: ending one, buying, coming back, and the response to discounts."""
