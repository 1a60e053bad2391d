"""The online update: beliefs about one customer, revised an event at a time, and forecasts from them."""
