"""All that an event asks of the filter, the visit model and the stage's features, in few calls."""
