"""The refit: a blocked sampler of the journey model, with the latent utilities integrated out."""
