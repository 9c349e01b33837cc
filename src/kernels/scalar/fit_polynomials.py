"""Prints polynomials.h. Needs mpmath; pass the output through clang-format."""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 80

Function = Callable[[mp.mpf], mp.mpf]
Fit = tuple[list[mp.mpf], mp.mpf]  # coefficients, and the largest error


def fit(function: Function, weight: Function, low: float, high: float, terms: int) -> Fit:
    """Weighted least squares on Chebyshev nodes, which comes close to the minimax polynomial."""
    count = 3 * terms + terms % 2  # even, so that no node falls on a removable singularity at 0
    nodes = [low + (high - low) * (1 + mp.cospi((i + 0.5) / count)) / 2 for i in range(count)]
    rows = mp.matrix([[weight(x) * x**k for k in range(terms)] for x in nodes])
    wanted = mp.matrix([weight(x) * function(x) for x in nodes])
    coefficients = mp.lu_solve(rows.T * rows, rows.T * wanted)
    return list(coefficients), mp.norm(rows * coefficients - wanted, mp.inf)


def series(function: Function, known: list[float], low: float, high: float) -> Callable[[int], Fit]:
    """Keeps the `known` leading coefficients, and minimises the relative error."""

    def of_length(terms: int) -> Fit:
        rest, error = fit(
            lambda x: (function(x) - mp.polyval(known[::-1], x)) / x ** len(known),
            lambda x: abs(x ** len(known) / function(x)),
            low,
            high,
            terms,
        )
        return known + rest, error

    return of_length


def odd(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)


def erfc_exponent(terms: int) -> Fit:
    return fit(
        lambda u: mp.log(mp.erfc(1 + u), 2), lambda u: mp.erfc(1 + u), 0, ERF_SPAN[bits], terms
    )


ERF_SPAN = {24: 3, 53: 5}
TABLES: list[tuple[str, str, Callable[[int], Fit]]] = [
    (
        "kExpm1",
        "expm1(x) / x for |x| <= 0.7",
        series(lambda x: mp.expm1(x) / x, [1, 0.5], -0.7, 0.7),
    ),
    (
        "kLog1p",
        "log1p(x) / x for x in [-0.293, 0.415]",
        series(lambda x: mp.log1p(x) / x, [1], -0.293, 0.415),
    ),
    ("kTanh", "tanh(x) / x in x^2, for |x| <= 0.625", series(odd(mp.tanh), [1], 0, 0.625**2)),
    ("kSin", "sin(x) / x in x^2, for |x| <= 0.79", series(odd(mp.sin), [1], 0, 0.79**2)),
    (
        "kCos",
        "cos(x) in x^2, for |x| <= 0.79",
        series(lambda z: mp.cos(mp.sqrt(z)), [1], 0, 0.79**2),
    ),
    ("kAtan", "atan(x) / x in x^2, for |x| <= 1", series(odd(mp.atan), [1], 0, 1)),
    ("kErf", "erf(x) / x in x^2, for |x| <= 1", series(odd(mp.erf), [], 0, 1)),
    ("kErfcExponent", "log2(erfc(1 + x)) for x in [0, 3], or [0, 5] in float64", erfc_exponent),
]

print("""// Written by fit_polynomials.py. Coefficients start with the constant term.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace anydnn::kernels::maths {

struct Polynomial {
  std::initializer_list<double> float32, float64;
};
""")
for name, meaning, of_length in TABLES:
    lists = []
    for bits, digits in ((24, 9), (53, 17)):
        fits = (of_length(terms) for terms in range(3, 40))
        coefficients = next(found for found, error in fits if error < 2.0**-bits / 2)
        lists.append("{" + ", ".join(mp.nstr(mp.mpf(c), digits) for c in coefficients) + "}")
    print(f"/// {meaning}.\ninline constexpr Polynomial {name} = {{{', '.join(lists)}}};\n")

mp.mp.prec = 1400
words = [int(2 / mp.pi * 2 ** (32 * i)) % 2**32 for i in range(-1, 39)]
print("/// The binary digits of 2 / pi, with 64 zeros before the point.")
print(f"inline constexpr uint32_t kTwoOverPi[] = {{{', '.join(f'0x{w:08X}' for w in words)}}};")
print("\n}  // namespace anydnn::kernels::maths")
