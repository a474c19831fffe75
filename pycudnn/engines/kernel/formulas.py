"""Activation functions in C++: each of x and coef, and its derivative, which may also use y."""


def _x_times_sigmoid(logit: str) -> str:
    """`sigmoid` gives 0 below -87, where its product with x is still a normal float."""
    return f"x * (sigmoid(fabs({logit})) * ({logit} < 0 ? exp(-fabs({logit})) : 1))"


ACTIVATIONS: dict[str, tuple[str, str]] = {
    "sigmoid": ("sigmoid(x)", "y * (1 - y)"),
    "relu": ("maximum(x, value_t(0))", "x > 0"),
    "tanh": ("tanh(x)", "1 - y * y"),
    "clipped_relu": ("clip(x, value_t(0), coef)", "x > 0 && x < coef"),
    "elu": ("x > 0 ? x : coef * expm1(x)", "x > 0 ? 1 : coef * exp(x)"),
    "swish": (_x_times_sigmoid("coef * x"), "swish_slope(x, coef)"),
    "leaky_relu": ("x > 0 ? x : coef * x", "x > 0 ? 1 : coef"),
    "gelu": ("x * normal_cdf(x)", "normal_cdf(x) + x * normal_pdf(x)"),
    "gelu_tanh": (_x_times_sigmoid("gelu_logit(x)"), "gelu_tanh_slope(x)"),
    "mish": ("x * tanh_of_softplus(x)", "mish_slope(x)"),
    "softplus": ("softplus(x, coef)", "sigmoid(coef * x)"),
    "hard_sigmoid": (
        "clip(coef * x + value_t(0.5), value_t(0), value_t(1))",
        "fabs(coef * x) < value_t(0.5) ? coef : 0",
    ),
    "hard_swish": (
        "x * (clip(x + 3, value_t(0), value_t(6)) * value_t(1 / 6.0))",
        "x <= -3 ? 0 : x < 3 ? x * value_t(1 / 3.0) + value_t(0.5) : 1",
    ),
}
