"""A user's own simulator, in which a formula picks or values the options."""
