"""The likelihood and the simulator give an expression one meaning: NumPy's, on real numbers."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from helpers import BACKENDS, PYTHON, fixed_model, loglik, posterior, windows
from pytensor.conditional.op import ifelse
from pytensor.tensor.elemwise import Elemwise
from scipy import special

import pymc_recurrent as pr

DTYPES = "bool", "int8", "int64", "float32", "float64"
NAMES, SIZE = list("abcd"), 40
EDGES = [0, 1, -1, 0.1, 0.5, -0.5, 1.5, 2.5, 2, 3, -3, 100, 127, -100]
RNG = np.random.default_rng(0)
TABLE = np.vstack([RNG.choice(EDGES, (SIZE - 14, 4)), RNG.uniform(0, 1, (12, 4))])
TABLE = np.vstack([TABLE, [1, 0.1, 0, 0], [1, 1, 1, 1]])


def as_real(values, dtype):
    """Give what a cast means: a test, a rounding towards 0, or nothing."""
    return (
        1.0 * (values != 0) if dtype == "bool" else np.trunc(values) if "int" in dtype else values
    )


def squashed(x, library):
    """Map all reals, both infinities and NaN one to one onto rates."""
    tame = library.where(library.isnan(x) | library.isinf(x), 0.0, x)
    end = library.where(library.isnan(x), 3000.0, library.where(x > 0, 1000.0, -1000.0))
    return 1001 + library.where(library.isnan(x) | library.isinf(x), end, library.arcsinh(tame))


def evaluate(expressions, modes=(PYTHON,)):
    """Give each expression on each row of the table, by the simulator and by the likelihood.

    An expression is a function of four columns. Each is scaled by a learned 1, so that the back end
    does the work.
    """
    frame = pd.DataFrame(np.tile(TABLE, (len(expressions), 1)), columns=NAMES)
    data = windows(len(frame), 1, case=np.arange(len(frame)) // SIZE, **frame)
    with pm.Model() as model:
        one = pm.Normal("one")
        columns = [pr.col(name) * one for name in NAMES]
        rates = [squashed(pt.as_tensor(f(*columns)).astype("float64"), pt) for f in expressions]
        process = pr.GapTime(pr.Exponential(rate=pt.stack(rates)[pr.col("case").astype(int)]))
        pr.RecurrentPath("path", process, data=data)
    results = [pr.residuals(posterior(1, one=1.0), model=model)["expected"].values.ravel()]
    graph = -pr.path_loglikelihood(process, data)
    with np.errstate(all="ignore"):
        results += [pytensor.function([one], graph, mode=mode)(1.0) for mode in modes]
    return np.reshape(results, (-1, len(expressions), SIZE))


def check(cases, modes=(PYTHON,)):
    """Compare {label: (expression, values)}."""
    results = evaluate([f for f, _ in cases.values()], modes)
    for k, (label, (_, values)) in enumerate(cases.items()):
        with np.errstate(all="ignore"):
            expected = squashed(np.broadcast_to(values, SIZE).astype(float), np)
        for evaluator, result in zip(["simulator", *modes], results[:, k], strict=True):
            np.testing.assert_allclose(result, expected, 0, 2e-12, err_msg=f"{label} {evaluator}")


def whole(function):
    return lambda *x: function(*(y.astype(np.int64) for y in x))


REFERENCES = {
    "Abs": np.abs, "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative,
    "TrueDiv": np.divide, "IntDiv": np.floor_divide, "Pow": np.power, "Sqr": np.square,
    "LT": np.less, "LE": np.less_equal, "GT": np.greater, "GE": np.greater_equal, "EQ": np.equal,
    "NEQ": np.not_equal, "AND": whole(np.bitwise_and), "OR": whole(np.bitwise_or),
    "XOR": whole(np.bitwise_xor), "Invert": whole(np.invert), "Identity": np.positive,
    "Second": lambda a, b: b, "Switch": np.where, "RoundHalfToEven": np.rint,
    "RoundHalfAwayFromZero": lambda a: np.sign(a) * np.floor(abs(a) + 0.5),
    "Clip": lambda a, b, c: np.where(a < b, b, np.where(a > c, c, a)),
    "Sigmoid": special.expit, "Softplus": lambda a: np.logaddexp(0, a),
    "Log1mexp": lambda a: np.log(-np.expm1(a)), "TriGamma": lambda a: special.polygamma(1, a),
    "NdtriExp": special.ndtri_exp, "I0": special.i0,
}  # fmt: skip
OPS = {
    type(op).__name__: op
    for module in (ps.basic, ps.math)
    for op in vars(module).values()
    if isinstance(op, ps.ScalarOp) and not isinstance(op, ps.Cast | ps.Complex | ps.PolyGamma)
}


def op_cases(name, dtypes):
    op, cases = OPS[name], {}
    reference = REFERENCES.get(name) or getattr(np, name.lower(), None)
    reference = reference or getattr(special, name.lower())
    arity = {"Add": 2, "Mul": 2, "BetaIncInv": 3}.get(name, op.nin)
    for kinds in dtypes:
        kinds = kinds[:arity]

        def expression(*columns, kinds=kinds):
            return Elemwise(op)(*(x.astype(kind) for x, kind in zip(columns, kinds, strict=False)))

        try:
            expression(*pt.dscalars(4))
        except (TypeError, NotImplementedError):  # PyTensor itself refuses these dtypes.
            continue
        with np.errstate(all="ignore"):
            values = reference(*map(as_real, TABLE.T, kinds))
        if name == "Invert" and kinds[0] == "bool":
            values = TABLE[:, 0] == 0
        cases[name, *kinds] = expression, values
    return cases


@pytest.mark.parametrize("name", OPS)
def test_each_scalar_op_over_dtypes(name):
    mixed = np.random.default_rng(list(name.encode())).choice(DTYPES, (3, 4)).tolist()
    check(op_cases(name, [[kind] * 4 for kind in DTYPES] + mixed))


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.slow
def test_the_compiled_likelihood_agrees_where_dtypes_matter(mode):
    names = "Add", "Mul", "Pow", "IntDiv", "Mod", "Exp", "Clip", "Invert", "RoundHalfToEven"
    dtypes = [[kind] * 3 for kind in ("bool", "int8", "float64")]
    check({k: v for name in names for k, v in op_cases(name, dtypes).items()}, [mode])


@pytest.mark.parametrize(
    "name", sorted({"Maximum", "Minimum", "Sigmoid", "Softplus", "Sign", "Switch", "Clip", "Trunc",
                    "Ceil", "IntDiv", "Mod", "Pow", "NEQ", "GE", "IsNan", "IsInf", "Log1mexp"})
)  # fmt: skip
def test_nan_and_infinity_pass_through_alike(name):
    op = OPS[name]
    reference = REFERENCES.get(name) or getattr(np, name.lower())
    pairs = [(0, 1), (1, 0), (2, 3)][: op.nin]

    def apply(function, columns, library):
        return function(*(columns[i] / library.floor(columns[j] / 3) for i, j in pairs))

    with np.errstate(all="ignore"):
        values = apply(reference, TABLE.T, np)
    check({name: (lambda *columns: apply(Elemwise(op), columns, pt), values)})


WEIGHTS = np.array([100, -7, 3, 90], np.int8)
ARRAYS = {
    "sum": lambda x, m: x.sum(),
    "prod": lambda x, m: x.prod(),
    "mean": lambda x, m: x.mean(),
    "std": lambda x, m: x.std(),
    "max": lambda x, m: x.max(),
    "min": lambda x, m: x.min(),
    "any": lambda x, m: x.any(),
    "all": lambda x, m: x.all(),
    "argmax": lambda x, m: 2.0 ** -x.argmax(),
    "argmin": lambda x, m: x.argmin(),
    "cumsum": lambda x, m: x.cumsum()[2],
    "cumprod": lambda x, m: x.cumprod()[2],
    "dot": lambda x, m: m.dot(x, x),
    "weights": lambda x, m: x @ WEIGHTS,
    "matrix": lambda x, m: (x.reshape((2, 2)) @ x.reshape((2, 2)).T).sum(0)[1],
    "outer": lambda x, m: m.outer(x, x).max(1).sum(),
    "einsum": lambda x, m: m.einsum("i,i->", x, x),
    "sort": lambda x, m: m.sort(x)[1],
    "join": lambda x, m: m.concatenate([x, x[::-2] + x[:2]]).sum(),
    "empty": lambda x, m: x[:0].sum() + x[:0].prod(),
    "take": lambda x, m: x[[3, 0, 0]].sum(),
    "lookup": lambda x, m: x[x.argmax() - 3],
    "table": lambda x, m: m.stack([x, x[::-1]])[x.argmin() % 2, (x > 0).sum() // 2],
    "mask": lambda x, m: (x * (np.arange(4) < (x > 0).sum())).sum(),
    "norm": lambda x, m: m.linalg.norm(x),
    "logsumexp": lambda x, m: (special if m is np else pt).logsumexp(x),
    "softmax": lambda x, m: (special if m is np else pt.special).softmax(x, axis=0)[1],
    "set": lambda x, m: x[1:].sum() + x[2] if m is np else x[0].set(x[2]).sum(),
    "ifelse": lambda x, m: (np.where if m is np else ifelse)(x[0] > 0, x[1] + x[2], x[3] + x[3]),
    "interp": lambda x, m: m.interp(x[0] * 1.0, [0.0, 1.0, 5.0], [2.0, 3.0, -1.0]),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_reductions_and_indexing_over_dtypes(name):
    cases, f = {}, ARRAYS[name]
    for kind in DTYPES:

        def expression(*columns, kind=kind):
            return f(pt.stack(columns).astype(kind), pt)

        try:
            expression(*pt.dscalars(4))
        except (TypeError, NotImplementedError):  # PyTensor itself refuses this dtype.
            continue
        cases[name, kind] = expression, [f(row, np) for row in as_real(TABLE, kind)]
    check(cases)


def both(process, data):
    """Give the integrated intensity of data with no events, by each evaluator."""
    expected = pr.residuals(**fixed_model(process, data))["expected"].values.ravel()
    np.testing.assert_allclose(-loglik(process, data), expected, rtol=1e-12)
    return expected


def test_conditions_add_up():
    log_hr = np.log(2) * ((pr.col("a") > 0) + (pr.col("b") > 0))
    data = windows(3, 1, a=[1, 1, 0], b=[1, 0, 0])
    assert both(pr.GapTime(pr.Exponential(rate=1), log_hr), data) == pytest.approx([4, 2, 1])


def test_conditions_add_up_in_a_family_and_among_parameters():
    class Steps(pr.Hazard):
        def log_hazard(self, age):
            return pt.log((self["x"] > 0) + (self["x"] > 1))

        def integral(self, span):
            return ((self["x"] > 0) + (self["x"] > 1)) * span.width

    assert both(pr.GapTime(Steps(x=pr.col("x"))), windows(2, 1, x=[1, 2])) == pytest.approx([1, 2])
    u = pytensor.shared(np.ones(2))
    process = pr.GapTime(pr.Exponential(rate=((u > 0) + (u > -1))[pr.index("subject")]))
    assert both(process, windows(2, 1)) == pytest.approx([2, 2])


@pytest.mark.parametrize(
    ("rate", "rates"),
    [
        (2 ** -pr.count(), [1, 0.5, 0.25, 0.125]),
        (pt.constant([3.0, 5.0, 7.0])[pt.minimum(pr.count(), 2)], [3, 5, 7, 7]),
        (pt.constant([3.0, 5.0])[pr.count() % 2], [3, 5, 3, 5]),
        (pt.constant([3.0, 5.0])[pr.count() // 2], [3, 3, 5, 5]),
        (1 + (pr.count() & 2), [1, 1, 3, 3]),
        ((10**7 * (1 + pr.count())) ** 3 / 1e21, [1, 8, 27, 64]),
    ],
)
def test_counts_are_numbers(rate, rates):
    process, data = pr.GapTime(pr.Exponential(rate=rate)), pr.EventData.from_times([1, 2, 3], end=4)
    assert loglik(process, data) == pytest.approx(np.log(rates[:3]).sum() - sum(rates))
    assert pr.residuals(**fixed_model(process, data))["rescaled"].values.ravel() == pytest.approx(
        rates
    )


def test_an_index_out_of_range_is_never_clamped():
    effects, data = pt.constant([0.0, 1.0]), windows(1, 3)
    by_time = effects[(pr.time() // 1.2).astype(int)]
    with pytest.raises(pr.DataError, match="index into only 2"):
        loglik(pr.GapTime(pr.Exponential(rate=1), by_time), data)
    shift, order = pt.dscalar(), pt.constant([0, 1])
    process = pr.GapTime(pr.Exponential(rate=1), effects[order[(pr.count() + shift).astype(int)]])
    f = pytensor.function([shift], pr.path_loglikelihood(process, data), mode="JAX")
    assert [f(1.0)[0], f(2.0)[0]] == pytest.approx([-3 * np.e, -np.inf])


def test_a_learned_number_to_the_power_of_a_condition():
    base = pt.dscalar()
    process = pr.GapTime(pr.Exponential(rate=base ** (pr.col("x") > base)))
    assert pr.path_loglikelihood(process, windows(2, 1, x=[1, 3])).eval({base: 2}) == pytest.approx(
        [-1, -2]
    )


def test_shares_of_columns_are_not_summaries():
    x, data = pr.cols(["a", "b"]), windows(1, 1, a=1, b=3)
    for rate, value in [(x / (1 + x), 1.25), (x / x.sum(), 1), (x - pt.log(x), 4 - np.log(3))]:
        assert both(pr.GapTime(pr.Exponential(rate=rate.sum())), data) == pytest.approx(value)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pr.col("x") == "D", r"df\[.is_d.\]"),
        (lambda: pr.index("x") != "D", r"effects\[pr\.index"),
        (lambda: pt.eq(pr.col("x"), "D"), "Cannot convert"),
        (lambda: pt.dscalar() * (pr.col("x") == pr.col("y")), r"pt\.eq"),
        (lambda: pt.switch(pt.dscalar() == pr.col("y"), 1, 0), r"pt\.eq"),
        (lambda: pr.GapTime(pr.Weibull(), pr.col("x") == pr.count()), r"pt\.eq"),
        (lambda: np.float64(2) * (pr.col("x") == pr.col("y")), r"pt\.eq"),
        (lambda: 0.5 * (pr.col("x") == 1), r"pt\.eq\(pr\.col\('x'\), 1\)"),
        (lambda: 0.5 * (pr.col("x") != pr.col("y")), r"pt\.neq"),
        (lambda: 0.5 * (pr.count() % 2 == 0), r"pt\.eq"),
        (lambda: 0.5 * (pr.col("x") * pr.col("y") == 1), r"pt\.eq"),
        (lambda: 0.5 * (abs(1 - pr.col("x") / 2).round() != 1), r"pt\.neq"),
        (lambda: 0.5 * (pr.cols(["a", "b"])[0] == 1), r"pt\.eq"),
        (lambda: 0.5 * (pr.cols(["a", "b"]) @ np.ones(2) == 1), r"pt\.eq"),
        (lambda: 0.5 * (2 ** pr.count() == 4), r"pt\.eq"),
        (lambda: pr.Weibull(1, pt.ones(3)[: pr.count()].sum()), "mask it"),
        (lambda: pr.Weibull(1, pt.arange(pr.count()).sum()), "mask it"),
        (lambda: pr.Weibull(1, (x := pr.cols(["a", "b"]))[x > 0].sum()), "mask it"),
        (lambda: pr.Weibull(1, pm.Gamma.dist(pr.col("x"), 1)), "index its draws"),
        (lambda: pr.Weibull(1, ((x := pt.log(pr.cols(["a", "b"]))) / x.std()).sum()), "subject's"),
    ],
)
def test_what_has_no_meaning_is_refused(build, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        build()


def test_the_remedies_for_comparing_with_a_label():
    data, effects = windows(2, 1, x=["C", "D"], is_d=[False, True]), pt.constant([1.0, 2.0])
    for rate in (1 + pr.col("is_d"), effects[pr.index("x")], 1 + pt.eq(pr.col("is_d"), 1)):
        assert both(pr.GapTime(pr.Exponential(rate=rate)), data) == pytest.approx([1, 2])
