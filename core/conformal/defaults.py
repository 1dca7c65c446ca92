"""The default significance level ε, and the default size τ of the largest set retained at stage 1."""

DEFAULT_EPSILON = 0.1
DEFAULT_TAU = 1
